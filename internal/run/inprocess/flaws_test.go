package inprocess_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
)

func loadWithRaces(lease time.Duration) agents.Load {
	load := inprocess.UsualLoad(24)(lease)
	load.Phases[0].Duration = 7 * lease
	load.Races = agents.Races{Rate: 8, Rivals: 3, Ambush: 4, Stampede: 2, ReleaseClaim: 1, InvalidateComplete: 1, AdmitClaim: 1}
	return load
}

func TestCorrectServerPassesWithEveryInvariantTested(t *testing.T) {
	found := trial{seed: 1, load: loadWithRaces, features: true}.soak(t)
	for _, invariant := range found.Invariants {
		if invariant.Violations > 0 || invariant.Checked == 0 {
			t.Errorf("%+v", invariant)
		}
	}
	for _, witness := range found.Witnesses {
		t.Error(witness.Sentence)
	}
	isError := func(a check.Answer) bool { return a.Outcome == fabric.Failed || a.Outcome == fabric.Unknown }
	if found.Verdict != result.Pass || found.Settling.Unaccounted > 0 || slices.ContainsFunc(found.Answers, isError) {
		t.Errorf("%v, settling %+v, answers %v", found.Reasons, found.Settling, found.Answers)
	}
}

// favouring gives a flaw that few tasks meet more of them, so that it strikes in so small a run.
func favouring(flaw string, usual func(time.Duration) agents.Load) func(time.Duration) agents.Load {
	return func(lease time.Duration) agents.Load {
		load := usual(lease)
		switch flaw {
		case "stuck-unique", "racy-unique":
			load.Mix.Unique = 0.4
		case "attempt-too-many", "attempt-too-few":
			load.Mix.Poison = 0.15
		case "ignored-backoff":
			// A grant beside a fail at the very end of a lease may as well be read as a break of fenced.
			load.Races.Ambush = 0
		case "early-delay":
			load.Mix.Delay = 0.3
		case "ignored-priority":
			load.Mix.Priority, load.Mix.Wait = 0.5, 0
		}
		return load
	}
}

// broken lists, for each flaw, the invariants that it really breaks.
var broken = map[string][]string{
	"racy-claim":        {"exclusive", "honoured", "monotonic", "final"},
	"cursor-rewind":     {"exclusive"},
	"no-owner-check":    {"fenced", "expires"},
	"hollow-renew":      {"exclusive", "honoured", "truthful"},
	"old-deadline":      {"honoured"},
	"early-clock":       {"exclusive", "honoured", "truthful"},
	"zombie-reaper":     {"exclusive", "honoured", "truthful"},
	"blind-reap":        {"final", "truthful"},
	"dropped-timer":     {"reclaimable", "expires"},
	"over-claim":        {"reclaimable", "truthful"},
	"destructive-claim": {"conserved", "reclaimable"},
	"token-rewind":      {"monotonic", "fenced"},
	"expiry-race":       {"exclusive", "honoured", "fenced", "expires"},
	"early-delay":       {"punctual"},
	"ignored-backoff":   {"punctual"},
	"attempt-too-many":  {"bounded", "unique", "ordered"},
	// A task that died too soon is refused to a claim by id while it must be free.
	"attempt-too-few": {"bounded", "unique", "ordered", "reclaimable"},
	"oversized-batch": {"bounded"},
	// In virtual time the holder's next call starts as the claim ends, so the second copy may count as a grant after that call.
	// The holder is then refused under that grant.
	"batch-duplicate":   {"exclusive", "honoured", "monotonic", "punctual", "bounded", "final"},
	"group-skip":        {"ordered"},
	"racy-unique":       {"unique"},
	"stuck-unique":      {"unique"},
	"lease-before-wait": {"exclusive", "honoured"},
}

// rates raise the flaws whose usual rates might not strike in so small a run.
var rates = map[string]string{
	"cursor-rewind": "=0.2", "blind-reap": "=0.3", "early-clock": "=0.4", "zombie-reaper": "=0.6", "dropped-timer": "=0.6", "over-claim": "=1",
}

var (
	needRestart = []string{"volatile-create", "volatile-complete", "restart-shorten"}
	// breakNothing are the flaws that show only as a hazard, or in latency or memory.
	breakNothing = []string{"slow-leak", "ignored-priority", "lost-wakeup"}
)

func TestEachFlawIsCaughtUnderAnInvariantThatItBreaks(t *testing.T) {
	all := slices.Concat(slices.Collect(maps.Keys(broken)), needRestart, breakNothing)
	if slices.Sort(all); !slices.Equal(all, slices.Sorted(slices.Values(reference.Flaws()))) {
		t.Fatalf("the table has %v, and the server %v", all, reference.Flaws())
	}
	for flaw, allowed := range broken {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			found := trial{seed: 1, load: favouring(flaw, loadWithRaces), flaws: []string{flaw + rates[flaw]}, protocol: "legacy"}.soak(t)
			if found.ViolatingTasks == 0 || len(found.Witnesses) == 0 {
				t.Errorf("not caught: %+v", found.Invariants)
			}
			dir := t.TempDir()
			if err := evidence.SaveWitnesses(dir, &found.Report); err != nil {
				t.Fatal(err)
			}
			for _, witness := range found.Witnesses {
				if witness.Invariant == "" {
					continue
				}
				if !slices.Contains(allowed, witness.Invariant) {
					t.Errorf("blamed on %s: %s", witness.Invariant, witness.Sentence)
				}
				assertFailsAlone(t, filepath.Join(dir, witness.File), witness.Invariant)
			}
		})
	}
}

func TestIgnoredPriorityIsAHazard(t *testing.T) {
	t.Parallel()
	for _, flaws := range [][]string{nil, {"ignored-priority"}} {
		found := trial{seed: 1, load: favouring("ignored-priority", loadWithRaces), features: true, flaws: flaws}.soak(t)
		overtaken := slices.ContainsFunc(found.Hazards, func(h check.Hazard) bool { return h.Name == fabric.HazardOvertaken && h.Count > 0 })
		if found.Verdict == result.Fail || overtaken != (flaws != nil) {
			t.Errorf("with %v: %v, %+v", flaws, found.Reasons, found.Hazards)
		}
	}
}

func assertFailsAlone(t *testing.T, path, invariant string) {
	t.Helper()
	alone, err := evidence.Check(path)
	if err != nil {
		t.Fatal(err)
	}
	violated := func(i check.Invariant) bool { return i.Name == invariant && i.Violations > 0 }
	if alone.Verdict != result.Fail || !slices.ContainsFunc(alone.Invariants, violated) {
		lines, _ := os.ReadFile(path)
		t.Errorf("checked alone, a witness of %s gives %v:\n%s", invariant, alone.Reasons, bytes.TrimSpace(lines))
	}
}
