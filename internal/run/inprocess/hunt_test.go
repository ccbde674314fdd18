package inprocess_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/search/hunt"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// soakAsTrial runs one of a hunt's scenarios. Of its faults, only a kill or a restart strikes.
func soakAsTrial(t *testing.T, s *scenario.Scenario, flaw string) *result.Result {
	lease := time.Duration(s.Lease)
	found := trial{
		seed: s.Seed, flaws: []string{flaw}, lease: lease, protocol: "legacy",
		load:     func(lease time.Duration) agents.Load { return cohort.LoadOf(s, lease) },
		restarts: slices.ContainsFunc(s.Faults, func(f scenario.Fault) bool { return f.Kind == faults.Kill || f.Kind == faults.Restart }),
	}.soak(t)
	found.Run, found.Load = &result.RunInfo{Started: time.Unix(0, 0)}, &result.Load{Seconds: s.Duration.Of(lease).Seconds()}
	return found
}

// huntUntilFound follows a default hunt as far as its first trial that fails.
func huntUntilFound(t *testing.T, flaw string) *result.Result {
	base, err := scenario.Load("races", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	base.Seed, base.Target.Reference.Flaws = 1, scenario.List{flaw}
	strategy := hunt.New(base, hunt.DefaultBudget)
	var rounds [][]series.Trial
	for failed := false; !failed; {
		var round []series.Trial
		for _, s := range strategy.Next(rounds) {
			found := soakAsTrial(t, s, flaw)
			round = append(round, series.Trial{Folder: fmt.Sprint(len(rounds), "-", len(round)), Scenario: s, Result: found})
			if failed = found.Verdict == result.Fail; failed {
				break
			}
		}
		if len(round) == 0 {
			break
		}
		rounds = append(rounds, round)
	}
	concluded, err := strategy.Conclude(t.TempDir(), rounds, true)
	if err != nil {
		t.Fatal(err)
	}
	return concluded
}

// brokenByRestart is like broken, for the flaws that need a restart.
var brokenByRestart = map[string][]string{
	"volatile-create":   {"conserved", "reclaimable", "honoured", "truthful"},
	"volatile-complete": {"final", "truthful"},
	"restart-shorten":   {"exclusive", "honoured", "truthful"},
}

func TestAHuntFindsEachFlawThatBreaksAnInvariant(t *testing.T) {
	for _, flaw := range reference.Flaws() {
		if slices.Contains(breakNothing, flaw) {
			continue
		}
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			found := huntUntilFound(t, flaw)
			trials := found.Hunt.Trials
			t.Logf("%s, in trial %d: %s", found.Hunt.Found, len(trials), trials[len(trials)-1].Tried)
			allowed := slices.Concat(broken[flaw], brokenByRestart[flaw])
			shows := func(w check.Witness) bool { return slices.Contains(allowed, w.Invariant) }
			if found.Verdict != result.Fail || found.Hunt.Found == "" || !slices.ContainsFunc(found.Witnesses, shows) {
				t.Errorf("want one of %v: %v", allowed, found.Reasons)
			}
		})
	}
}
