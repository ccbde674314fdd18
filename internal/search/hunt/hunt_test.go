package hunt

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const (
	onReference = "seed: 1\nagents: 40\nlease: 1s\nrate: 20\n"
	onOwnServer = onReference + "target: {url: 'http://127.0.0.1:1/mcp'}\n"
)

var bases = map[string]string{"side by side": onReference, "one at a time": onOwnServer}

func when(condition bool, rate float64) float64 {
	if condition {
		return rate
	}
	return 0
}

func zombieBug(s *scenario.Scenario) float64 { return when(s.Mix.Zombie > 0, float64(s.Agents)/4) }

func TestShrinksToWhatTheBugNeeds(t *testing.T) {
	for _, c := range []struct {
		bug  func(*scenario.Scenario) float64
		left string
	}{
		{zombieBug, "mix: finish, zombie"},
		{func(s *scenario.Scenario) float64 { return when(s.Races.Ambush > 0, s.Races.Rate/4) }, "mix: finish; races: ambush"},
		{func(s *scenario.Scenario) float64 {
			return when(len(s.Faults) > 0 && s.Faults[0].Kind == faults.LostReply && s.Mix.Release > 0, 10)
		}, "mix: finish, release; fault: lost_reply"},
	} {
		for name, base := range bases {
			t.Run(c.left+" "+name, func(t *testing.T) {
				r, repro := newTarget(1, c.bug).hunt(t, parse(t, base))
				if r.Verdict != result.Fail || r.Hunt.Found != "exclusive" {
					t.Fatalf("%v, having found %q", r.Verdict, r.Hunt.Found)
				}
				if got := r.Hunt.Repro; !strings.HasSuffix(got.Summary, c.left) || repro.Agents >= 40 || got.Runs != 10 || got.Reproduced < 9 {
					t.Errorf("the reproducer is %+v", got)
				}
				if want := r.Hunt.Shown + "/witnesses/exclusive-1.jsonl"; r.Witnesses[0].File != want {
					t.Errorf("the witness is in %s, want %s", r.Witnesses[0].File, want)
				}
			})
		}
	}
}

func TestShrinksToTheFeaturesThatTheBugNeeds(t *testing.T) {
	for left, bug := range map[string]func(*scenario.Scenario) float64{
		"mix: finish, zombie": zombieBug,
		"mix: finish, group":  func(s *scenario.Scenario) float64 { return when(s.Mix.Group != 0, 10) },
		"mix: finish, fail":   func(s *scenario.Scenario) float64 { return when(s.Mix.Fail != 0, 10) },
	} {
		target := newTarget(1, bug)
		target.spoil = func(_ int, r *result.Result) {
			r.Features, r.Latency["fail"] = fabric.FeatureDelay|fabric.FeatureGroup|fabric.FeatureBatch, result.CallLatency{}
		}
		if r, repro := target.hunt(t, parse(t, onReference)); !strings.HasSuffix(r.Hunt.Repro.Summary, left) || repro.Mix.Batch != 0 {
			t.Errorf("want %q in %+v, with %+v", left, r.Hunt.Repro, repro.Mix)
		}
	}
}

func TestReproducersAreReliableHoweverRareTheBug(t *testing.T) {
	for _, perLease := range []float64{0.1, 1, 10} {
		unreliable := 0
		for seed := range uint64(10) {
			target := newTarget(seed, func(s *scenario.Scenario) float64 { return perLease * float64(s.Agents) / 40 })
			if _, repro := target.hunt(t, parse(t, onReference)); target.failsOf100(repro) < 90 {
				unreliable++
			}
		}
		if unreliable > 1 {
			t.Errorf("at %v violations a lease, %d of 10 reproducers fail under 9 runs in 10", perLease, unreliable)
		}
	}
}

func TestAnotherInvariantDoesNotKeepACut(t *testing.T) {
	target := newTarget(1, zombieBug)
	target.spoil = func(number int, r *result.Result) {
		if number >= widestRound {
			invariant(r, "final").Violations = 50
		}
	}
	if r, repro := target.hunt(t, parse(t, onReference)); r.Hunt.Found != "exclusive" || repro.Mix.Zombie == 0 {
		t.Errorf("went after %s, and is left with %s", r.Hunt.Found, r.Hunt.Repro.Summary)
	}
}

func TestABugThatBreaksTwoInvariantsByTurnsIsOneFinding(t *testing.T) {
	target := newTarget(1, zombieBug)
	target.spoil = func(number int, r *result.Result) {
		if exclusive := invariant(r, "exclusive"); number%2 == 1 {
			invariant(r, "fenced").Violations, exclusive.Violations = exclusive.Violations, 0
		}
	}
	r, _ := target.hunt(t, parse(t, onReference))
	got := r.Hunt.Repro
	if !strings.HasSuffix(got.Summary, "mix: finish, zombie") || got.Reproduced != 10 || !slices.Equal(got.FailedOn, []string{"exclusive", "fenced"}) {
		t.Errorf("the reproducer is %+v", got)
	}
}

func TestFallsBackWhenTheSmallScenarioDoesNotReproduce(t *testing.T) {
	// Only in shrinking does the bug show without audits.
	bug := func(s *scenario.Scenario) float64 { return when(!s.FailFast || s.Mix.Audit > 0, 10) }
	r, repro := newTarget(1, bug).hunt(t, parse(t, onReference))
	if repro.Mix.Audit == 0 || r.Hunt.Repro.Reproduced != 10 {
		t.Errorf("the reproducer is %+v", r.Hunt.Repro)
	}
}

func TestFallsBackOnAnotherTrialWhenTheWorstWasAFluke(t *testing.T) {
	target := newTarget(1, func(s *scenario.Scenario) float64 { return when(s.Work.Leases > 1, 5) })
	target.spoil = func(number int, r *result.Result) {
		if number == 0 {
			invariant(r, "exclusive").Violations = 100
		}
	}
	if r, repro := target.hunt(t, parse(t, onReference)); repro.Work.Leases <= 1 || r.Hunt.Repro.Reproduced != 10 {
		t.Errorf("the reproducer is %+v", r.Hunt.Repro)
	}
}

func TestAViolationThatNeverRecursStillFails(t *testing.T) {
	target := newTarget(1, correct)
	target.spoil = func(number int, r *result.Result) {
		if number == 7 {
			invariant(r, "fenced").Violations = 1
		}
	}
	r, _ := target.hunt(t, parse(t, onReference))
	if repro := r.Hunt.Repro; r.Verdict != result.Fail || repro.Reproduced != 0 || repro.Runs == 0 {
		t.Errorf("%v, with the reproducer %+v", r.Verdict, repro)
	}
}

func TestAHuntStoppedAnywhereKeepsItsFinding(t *testing.T) {
	base := parse(t, onReference)
	rounds := newTarget(1, zombieBug).play(t, base, DefaultBudget)
	for count := 1; count <= len(rounds); count++ {
		if r, repro := conclude(t, base, rounds[:count], true); r.Verdict != result.Fail || repro.Mix.Zombie == 0 || !repro.FailFast {
			t.Errorf("after %d rounds: %v, %+v", count, r.Verdict, r.Hunt.Repro)
		}
	}
}

func TestForbiddenHazardsAreHuntedAndLatencyIsNot(t *testing.T) {
	target := newTarget(1, correct)
	target.spoil = func(_ int, r *result.Result) {
		r.Hazards = []check.Hazard{{Name: fabric.HazardWorkTwice, Count: 9}}
		r.Thresholds = []result.Threshold{{Verdict: result.Fail}}
	}
	r, repro := target.hunt(t, parse(t, onReference+"thresholds: [{rule: claim_next.p99 < 5ms}, {rule: hazards.work_done_twice < 1}]"))
	if r.Verdict != result.Fail || r.Hunt.Found != fabric.HazardWorkTwice || len(repro.Thresholds) != 1 || r.Hunt.Repro.Reproduced != 10 {
		t.Errorf("%v, having found %q, with thresholds %v", r.Verdict, r.Hunt.Found, repro.Thresholds)
	}
}

func TestVerdictWithNothingFound(t *testing.T) {
	const thin = "too little load"
	for name, c := range map[string]struct {
		spoil  func(int, *result.Result)
		reason string
	}{
		"every trial passes": {func(int, *result.Result) {}, "no violation in"},
		"each leaves out another invariant": {func(n int, r *result.Result) {
			leaveUntested(r, r.Invariants[n%2].Name)
		}, "no violation in"},
		"a few are thin": {func(n int, r *result.Result) { r.Doubts = slices.Repeat([]string{thin}, n%4/3) }, "no violation in"},
		"half are thin":  {func(n int, r *result.Result) { r.Doubts = slices.Repeat([]string{thin}, n%2) }, "were inconclusive, the first because " + thin},
		"none tests expires": {func(_ int, r *result.Result) {
			leaveUntested(r, "expires")
		}, "no conclusive trial put expires"},
		"only a thin one tests expires": {func(n int, r *result.Result) {
			if r.Doubts = []string{thin}; n > 0 {
				r.Doubts = nil
				leaveUntested(r, "expires")
			}
		}, "no conclusive trial put expires"},
		"no fault strikes": {func(_ int, r *result.Result) {
			if len(r.Incidents) > 0 {
				r.Doubts = []string{"the load was over before any of its faults struck"}
			}
		}, "before any of its faults struck"},
		"the target goes away": {func(n int, r *result.Result) {
			if n >= 20 {
				r.Load, r.Settling, r.Doubts = nil, nil, []string{"cannot prepare"}
			}
		}, "cannot prepare"},
	} {
		t.Run(name, func(t *testing.T) {
			target := newTarget(1, correct)
			target.spoil = c.spoil
			r, repro := target.hunt(t, parse(t, onReference))
			if passes := c.reason == "no violation in"; (r.Verdict == result.Pass) != passes || !strings.Contains(r.Reasons[0], c.reason) {
				t.Errorf("%v: %q", r.Verdict, r.Reasons)
			}
			if repro != nil || r.Calls != 100*uint64(target.trials) || len(r.Hunt.Trials) != target.trials {
				t.Errorf("%d calls in %d trials, of %d run", r.Calls, len(r.Hunt.Trials), target.trials)
			}
		})
	}
}

func TestTheLogDoubtsOnlyTrialsThatCountForNothing(t *testing.T) {
	target := newTarget(1, correct)
	target.spoil = func(number int, r *result.Result) {
		switch number {
		case 0:
			leaveUntested(r, "expires")
		case 1:
			r.Doubts = []string{"too little load"}
		case 2:
			invariant(r, "final").Violations = 1
		}
	}
	base := parse(t, onReference)
	round := target.play(t, base, DefaultBudget)[0]
	for i, want := range []string{"nothing found", "inconclusive: too little load", "final was violated once"} {
		if got := New(base, DefaultBudget).Outcome(round[i]); got != want {
			t.Errorf("trial %d: %q, want %q", i, got, want)
		}
	}
}

func TestAPassNamesTheTacticsThatItHadNoTimeFor(t *testing.T) {
	base := parse(t, onOwnServer)
	for budget, want := range map[time.Duration][]string{time.Minute: {"reset", "partition"}, DefaultBudget: nil} {
		r, _ := conclude(t, base, newTarget(1, correct).play(t, base, budget), false)
		if !slices.Equal(r.Hunt.Untried, want) || strings.Contains(r.Reasons[len(r.Reasons)-1], "not tried") != (want != nil) {
			t.Errorf("in %v: %q, with %v untried", budget, r.Reasons, r.Hunt.Untried)
		}
	}
}

func TestAStoppedHuntDoesNotPass(t *testing.T) {
	base := parse(t, onReference)
	if r, _ := conclude(t, base, newTarget(1, correct).play(t, base, DefaultBudget)[:2], true); r.Verdict != result.Inconclusive {
		t.Errorf("%v: %q", r.Verdict, r.Reasons)
	}
}

func TestAnUnreachableTargetEndsTheHuntAtOnce(t *testing.T) {
	target := newTarget(1, correct)
	target.spoil = func(_ int, r *result.Result) {
		r.Calls, r.Load, r.Settling, r.Doubts = 0, nil, nil, []string{"connection refused"}
	}
	if r, _ := target.hunt(t, parse(t, onOwnServer)); target.trials != 1 || r.Verdict != result.Inconclusive || r.Reasons[0] != "connection refused" {
		t.Errorf("%v after %d trials: %q", r.Verdict, target.trials, r.Reasons)
	}
}

func TestTheSearchUsesItsBudgetAndNoMore(t *testing.T) {
	for name, base := range bases {
		for _, downtime := range []time.Duration{0, 24 * time.Hour} {
			target := newTarget(1, correct)
			began := target.now
			target.spoil = func(number int, _ *result.Result) {
				if number == widestRound-1 {
					target.now = target.now.Add(downtime)
				}
			}
			target.play(t, parse(t, base), DefaultBudget)
			if took := target.now.Sub(began) - downtime; took < DefaultBudget*3/4 || took > DefaultBudget+10*time.Second {
				t.Errorf("%s, down for %v: the search took %v", name, downtime, took)
			}
		}
	}
}

func TestTrialsStayWithinWhatTheTargetAllows(t *testing.T) {
	const network, process = "delay lost_reply partition reset", "kill pause restart"
	for _, c := range []struct {
		target, faults string
		width          int
	}{
		{"", network + " " + process, widestRound},
		{"target: {url: 'http://127.0.0.1:1'}", network, 1},
		{"target: {url: 'http://127.0.0.1:1', start: [{command: go, ready: '127.0.0.1:1'}]}", network + " " + process, 1},
		{"target: {command: serve}", "", 1},
		{"target: {command: serve}\nfaults: [{kind: command, inject: break, for: 3s}]", "command", 1},
	} {
		var faults []string
		for _, round := range newTarget(1, correct).play(t, parse(t, onReference+c.target), 5*time.Minute) {
			if len(round) != c.width {
				t.Fatalf("%s: %d trials side by side", c.target, len(round))
			}
			for _, trial := range round {
				for _, fault := range trial.Scenario.Faults {
					faults = append(faults, string(fault.Kind))
				}
			}
		}
		slices.Sort(faults)
		if want := slices.Sorted(strings.FieldsSeq(c.faults)); !slices.Equal(slices.Compact(faults), want) {
			t.Errorf("%s: the faults are %v, want %v", c.target, faults, want)
		}
	}
}

func TestRoundsNarrowWhileTheMachineIsCrowded(t *testing.T) {
	target := newTarget(1, correct)
	target.spoil = func(number int, r *result.Result) {
		if number < 8 {
			r.Latency["claim_next"] = result.CallLatency{Service: result.Summary{Count: 50, P50: 300}}
		}
	}
	var widths []int
	for _, round := range target.play(t, parse(t, onReference), DefaultBudget) {
		widths = append(widths, len(round))
	}
	if want := []int{5, 2, 1, 1, 2, 3, 4, 5, 5}; !slices.Equal(widths[:len(want)], want) {
		t.Errorf("the rounds are %v wide, want %v", widths, want)
	}
}

func TestAnInconclusiveTacticGetsOneMoreTrial(t *testing.T) {
	target := newTarget(1, correct)
	target.spoil = func(number int, r *result.Result) {
		r.Doubts = slices.Repeat([]string{"too little load"}, min(number, 1))
	}
	var tried []string
	for _, round := range target.play(t, parse(t, onOwnServer), DefaultBudget) {
		tried = append(tried, round[0].Scenario.Name)
	}
	if want := []string{"races", "lapses", "lapses", "renewals", "renewals", "backlog"}; !slices.Equal(tried[:len(want)], want) {
		t.Errorf("tried %v, want %v", tried, want)
	}
}

func TestEveryTrialOfAnyScenarioIsValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		oneOf := func(texts ...string) string { return rapid.SampledFrom(texts).Draw(t, "setting") + "\n" }
		agents := rapid.IntRange(1, 300).Draw(t, "agents")
		few := rapid.IntRange(1, min(agents, 8)).Draw(t, "few")
		base := parse(t, fmt.Sprintf("agents: %d\n", agents)+
			oneOf("", fmt.Sprint("cohorts: ", few), fmt.Sprint("workers: ", few))+
			oneOf("lease: 10ms", "lease: 1s", "lease: 5m")+
			oneOf("", "rate: max", "rate: 0.01", "rate: 5000")+
			oneOf("", "mix: {zombie: 1}", "mix: {audit: 1}", "mix: {finish: 1, release: 1}")+
			oneOf("", fmt.Sprintf("races: {rate: 0.5, rivals: %d, stampede: 1}", few))+
			oneOf("", "duration: 9h\nfaults: [{kind: random, at: 1h, for: 1m}]", "phases: [{duration: 1h, agents: 1, ramp: true}]")+
			oneOf("", "target: {url: 'http://127.0.0.1:1'}"))
		rate := rapid.SampledFrom([]float64{0, 0.05, 5}).Draw(t, "violations a lease")
		target := newTarget(rapid.Uint64().Draw(t, "seed"), func(s *scenario.Scenario) float64 {
			return min(rate, 1e3/s.Duration.Of(time.Duration(s.Lease)).Seconds())
		})
		target.throughYAML = true
		target.play(t, base, 40*time.Second)
	})
}
