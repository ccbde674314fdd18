package replay

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

const (
	// allowedMiss is the chance, at a pass, that the bug is there and did not show.
	allowedMiss = 0.001
	// A script is tried at least so often, and one that does not say how often its bug showed is tried usualTries times.
	fewestTries, usualTries = 10, 300
	// MostTries bounds a replay.
	MostTries = 1_000_000
	// A replay gives up when so many tries have been void, and nine in ten of all.
	hopelessVoids = 100
)

// missChance is the chance that so many tries all miss a bug. Its rate is known only
// from what was seen, so this averages over every rate by how well it fits that.
func missChance(seen scenario.Seen, tries int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n) + 1)
		return value
	}
	missed := seen.Tries - seen.Failed
	return math.Exp(logFactorial(missed+tries) - logFactorial(missed) + logFactorial(seen.Tries+1) - logFactorial(seen.Tries+1+tries))
}

// TriesNeeded returns how many tries must pass before a script's bug is taken to be gone.
func TriesNeeded(seen scenario.Seen) int {
	if seen == (scenario.Seen{}) {
		return usualTries
	}
	tries := fewestTries
	for tries < MostTries && missChance(seen, tries) > allowedMiss {
		tries++
	}
	return tries
}

// Replay plays the script of the stage's scenario until a try fails, so many have passed, or the time is up.
func (s *Stage) Replay(ctx context.Context, needed int, limit time.Duration) *result.Result {
	script, began := s.target.Scenario, time.Now()
	tallies, err := s.Play(ctx, []scenario.Script{script.Steps}, limit, func(tallies []Tally, _ int) bool {
		t := tallies[0]
		return t.Failed > 0 || t.Tries >= needed || t.Void >= hopelessVoids && t.Void > 9*t.Tries
	})
	tally := tallies[0]
	r := s.Result(script, tally, began)
	switch {
	case tally.Failed > 0:
		return r
	case err != nil:
		r.Doubts = []string{script.Redactor()(err.Error())}
	case tally.Tries < needed:
		r.Doubts = []string{fmt.Sprintf("only %d of the %d tries that a pass needs went as written", tally.Tries, needed)}
		if ctx.Err() != nil || time.Since(began) >= limit {
			r.Doubts[0] += ", before the replay was stopped or its time was up"
		}
		if tally.Void > 0 {
			r.Doubts = append(r.Doubts, fmt.Sprintf("%d did not, most often because %s", tally.Void, tally.WhyVoid()))
		}
	}
	for _, invariant := range r.Invariants {
		if invariant.Name == script.Breaks && invariant.NotApplicable != "" && invariant.Checked == 0 {
			r.Doubts = append(r.Doubts, fmt.Sprintf("the steps aim at %s, which does not apply to this target: %s", invariant.Name, invariant.NotApplicable))
		}
	}
	if r.Decide(); r.Verdict == result.Pass {
		r.Reasons = []string{"no violation in " + phrase.Count(tally.Tries, "try"), sureness(script.Seen, tally.Tries, r.Replay)}
	}
	return r
}

// sureness says what a pass is worth, and notes that in its result.
func sureness(seen scenario.Seen, tries int, into *result.Replay) string {
	if seen == (scenario.Seen{}) {
		rarest := 1 - math.Pow(allowedMiss, 1/float64(tries))
		return fmt.Sprintf("a bug that shows in %.2g%% of tries or more would have shown, with %g%% certainty", 100*rarest, 100*(1-allowedMiss))
	}
	// No number of tries makes it certain, so this is rounded down.
	into.Certainty = math.Floor(1e4*(1-max(missChance(seen, tries), 1e-6))) / 1e4
	return fmt.Sprintf("the bug showed in %d of %s when it was found, so if it were still there it would have shown, with %.4g%% certainty",
		seen.Failed, phrase.Count(seen.Tries, "try"), 100*into.Certainty)
}

// Result is what a tally of a script shows. It has a verdict only if a try failed.
func (s *Stage) Result(script *scenario.Scenario, tally Tally, began time.Time) *result.Result {
	terms := s.Terms()
	shown := tally.Latest
	if tally.Failure != nil {
		shown = tally.Failure
	}
	r := &result.Result{
		Format: result.Format, Report: tally.Report, Guarantees: terms.Header.Guarantees, Assumptions: terms.Profile.Notes,
		Latency: map[string]result.CallLatency{},
		Run:     &result.RunInfo{ID: s.queues[0].id, Started: began.UTC(), Agents: len(script.Steps.Agents()), Lease: terms.Profile.Lease.Seconds()},
		Replay: &result.Replay{
			Seconds: time.Since(began).Seconds(), Calls: script.Steps.Calls(), Tries: tally.Tries, Failed: tally.Failed, Void: tally.Void,
			Steps: Describe(script, terms.Profile.Lease, shown),
		},
	}
	if tally.Failure != nil {
		r.Witnesses, r.Replay.Broke = tally.Failure.Report.Witnesses, tally.Failure.Broke
		for _, witness := range r.Witnesses {
			if r.Replay.Because == "" && witness.Invariant+witness.Hazard == r.Replay.Broke {
				r.Replay.Because = witness.Sentence
			}
		}
		r.Verdict, r.Reasons = result.Fail, []string{fmt.Sprintf("%d of %s broke %s", tally.Failed, phrase.Count(tally.Tries, "try"), r.Replay.Broke)}
	}
	return r
}
