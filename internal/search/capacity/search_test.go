package capacity

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

func expect(t *testing.T, found *result.Result, verdict result.Verdict, opening string) {
	t.Helper()
	if found.Verdict != verdict || !strings.Contains(found.Reasons[0], opening) {
		t.Fatalf("%v %q, want %v %q\n%+v", found.Verdict, found.Reasons, verdict, opening, found.Capacity.Steps)
	}
}

func expectCapacity(t *testing.T, found *result.Result, tasks float64) {
	t.Helper()
	expect(t, found, result.Pass, "capacity: ")
	s := found.Capacity.Sustained
	if !near(s.TasksPerSecond.Value, tasks, 0.1) || s.TasksPerSecond.Low > s.TasksPerSecond.Value || s.TasksPerSecond.High <= s.TasksPerSecond.Value {
		t.Errorf("%+v, want about %v tasks a second", s, tasks)
	}
}

func expectNoCapacity(t *testing.T, found *result.Result, verdict result.Verdict, opening string) {
	t.Helper()
	expect(t, found, verdict, opening)
	if c := found.Capacity; c.Sustained != nil || c.Fit != nil {
		t.Errorf("a capacity is given: %+v", c)
	}
}

func TestTheLogSaysWhatGaveWayInATrialThatPassed(t *testing.T) {
	s := parse(t, []byte(profile+"agents: 50\nthresholds: [{rule: error_rate < 1%}]"))
	rounds := queue{tasks: 17}.trials(t, s, 2)
	heavy, light := rounds[0][0], rounds[1][0]
	if got := New(s).Outcome(light); got != "held" {
		t.Errorf("the light trial: %s", got)
	}
	if got := New(s).Outcome(heavy); heavy.Result.Verdict != result.Pass || !strings.Contains(got, "backlog grew") {
		t.Errorf("the heavy trial, with the verdict %v: %s", heavy.Result.Verdict, got)
	}
}

func TestItLandsWithinTenPercent(t *testing.T) {
	for _, tasks := range []float64{17, 49, 50, 133, 777, 2500} {
		for _, settings := range []string{"", "capacity: {vary: RATE}", "thresholds: [{rule: error_rate < 1%}]", "rate: 25"} {
			t.Run(fmt.Sprint(tasks, " ", settings), func(t *testing.T) {
				found := queue{tasks: tasks}.search(t, "agents: 50\n"+settings)
				expectCapacity(t, found, tasks)
				if steps := len(found.Capacity.Steps); steps > 18 {
					t.Errorf("it took %d trials", steps)
				}
			})
		}
	}
}

func TestBothEndsOfTheIntervalAreConfirmed(t *testing.T) {
	c := queue{tasks: 300}.search(t, "capacity: {confirm: 3, precision: 0.1}").Capacity
	agents, held, failed := c.Sustained.Agents, 0, 0
	for _, s := range c.Steps {
		if s.Load == agents.Low && s.Outcome == result.StepHeld {
			held++
		} else if s.Load == agents.High && s.Outcome != result.StepHeld {
			failed++
		}
	}
	if held != 3 || failed != 3 || agents.High > 1.1*agents.Low || c.Limit.Load != agents.High {
		t.Errorf("%+v held %d times and failed %d times, with the limit %+v", agents, held, failed, c.Limit)
	}
}

func TestOneStallDoesNotChangeTheAnswer(t *testing.T) {
	for stalled := range 10 {
		expectCapacity(t, queue{tasks: 300, meddle: func(number int, _ *scenario.Scenario, found *result.Result) {
			if number == stalled {
				stall(found)
			}
		}}.search(t, "agents: 50"), 300)
	}
}

func TestTheFirstLimitIsNamed(t *testing.T) {
	for settings, want := range map[string]result.Outcome{
		"thresholds: [{rule: heartbeat.p99 < 10ms}]": result.StepThreshold,
		"thresholds: [{rule: error_rate < 1%}]":      result.StepBacklog,
	} {
		if limit := (queue{tasks: 300}).search(t, settings).Capacity.Limit; limit.Outcome != want {
			t.Errorf("%s: %+v, want %v", settings, limit, want)
		}
	}
	// Tasks that are never created leave no backlog.
	found := queue{tasks: 300, meddle: func(_ int, _ *scenario.Scenario, found *result.Result) {
		for i := range found.Timeline {
			found.Timeline[i].Backlog = 0
		}
	}}.search(t, "thresholds: [{rule: error_rate < 1%}]")
	if expectCapacity(t, found, 300); found.Capacity.Limit.Outcome != result.StepRate {
		t.Errorf("%+v", found.Capacity.Limit)
	}
}

func TestAFloorOnTheRateDoesNotFailLightSteps(t *testing.T) {
	expectCapacity(t, queue{tasks: 300}.search(t, "agents: 50\nthresholds: [{rule: rate > 250}]"), 300)
}

func TestTheWarmUpIsNotJudged(t *testing.T) {
	expectCapacity(t, queue{tasks: 300, meddle: func(_ int, _ *scenario.Scenario, found *result.Result) {
		found.Timeline[0].CompletedPerSecond, found.Timeline[1].CompletedPerSecond = 0, 0
	}}.search(t, ""), 300)
}

func TestAGoalIsAnsweredByATrial(t *testing.T) {
	for goal := 200.0; goal < 400; goal += 7 {
		found := queue{tasks: 300}.search(t, fmt.Sprintf("agents: 50\ncapacity: {goal: %v}", goal))
		c := found.Capacity
		yes, no := c.Sustained.Agents.Low >= goal, c.Sustained.Agents.High <= goal
		switch {
		case yes == no || goal < 280 && no || goal > 330 && yes:
			t.Fatalf("goal %v, with %+v", goal, c.Sustained.Agents)
		case yes:
			expect(t, found, result.Pass, "headroom")
		default:
			expect(t, found, result.Fail, "does not take")
		}
		if c.Goal.Headroom != c.Sustained.Agents.Value/goal-1 || c.Goal.Verdict != found.Verdict {
			t.Errorf("%+v with %+v", c.Goal, c.Sustained.Agents)
		}
	}
}

func TestMaxIsNeverExceeded(t *testing.T) {
	found := queue{tasks: 3000}.search(t, "capacity: {max: 130}")
	expectNoCapacity(t, found, result.Pass, "130 agents held")
	if slices.ContainsFunc(found.Capacity.Steps, func(s result.Step) bool { return s.Load > 130 }) || found.Capacity.AtLeast != 130 {
		t.Errorf("%+v", found.Capacity)
	}
}

func TestNoLoadHolds(t *testing.T) {
	found := queue{tasks: 300}.search(t, "thresholds: [{rule: max < 1ms}]\ncohorts: 3")
	if expectNoCapacity(t, found, result.Fail, "no load held"); found.Capacity.Limit.Load != 3 {
		t.Errorf("%+v", found.Capacity.Limit)
	}
}

func TestAnUndecidedThresholdGivesNoCapacity(t *testing.T) {
	found := queue{tasks: 100}.search(t, "thresholds: [{rule: heartbeat.p99.999 < 1s}]")
	expectNoCapacity(t, found, result.Inconclusive, "undecided")
}

// past changes the trials of more than so many agents.
func past(agents int, change func(*result.Result)) func(int, *scenario.Scenario, *result.Result) {
	return func(_ int, s *scenario.Scenario, found *result.Result) {
		if s.Agents > agents {
			change(found)
		}
	}
}

func TestALimitNamesTheSharedConnectionsThatCallsWaitedFor(t *testing.T) {
	for _, waited := range []float64{0, 5000} {
		found := queue{tasks: 5000, meddle: past(500, func(found *result.Result) {
			stall(found)
			found.Load = &result.Load{PoolWait: result.Summary{P99: waited}}
		})}.search(t, "")
		if detail := found.Capacity.Limit.Detail; strings.Contains(detail, "target.options.connections") != (waited > 0) {
			t.Errorf("after a wait of %v ms: %s", waited, detail)
		}
	}
}

func TestTheGeneratorsLimitIsNotTheTargets(t *testing.T) {
	for _, load := range []result.Load{{GeneratorCPU: 0.9}, {StartLag: result.Summary{P99: 400}}} {
		q := queue{tasks: 5000, meddle: past(500, func(found *result.Result) {
			stall(found)
			found.Load = &load
		})}
		expectNoCapacity(t, q.search(t, ""), result.Inconclusive, "the generator was the limit")
		expectNoCapacity(t, q.search(t, "capacity: {goal: 600}"), result.Inconclusive, "the generator was the limit")
		expectNoCapacity(t, q.search(t, "capacity: {goal: 300}"), result.Pass, "at least")
		// Trouble far above the target's own limit hides nothing.
		q.tasks = 430
		expectCapacity(t, q.search(t, ""), 430)
	}
}

func TestALittleLagDoesNotExcuseTheTarget(t *testing.T) {
	expectCapacity(t, queue{tasks: 300, meddle: past(0, func(found *result.Result) { found.Load.StartLag.P99 = 20 })}.search(t, ""), 300)
}

func TestAViolationFailsTheSearchWithItsWitness(t *testing.T) {
	found := queue{tasks: 3000, meddle: past(500, func(found *result.Result) {
		found.ViolatingTasks, found.Invariants[0].Violations = 1, 1
		found.Witnesses = []check.Witness{{Invariant: "exclusive", File: "witnesses/1.jsonl"}}
	})}.search(t, "capacity: {goal: 400}")
	expectNoCapacity(t, found, result.Fail, "at 800 agents, exclusive was violated once")
	if found.Witnesses[0].File != "trials/2/witnesses/1.jsonl" || found.Invariants[0].Checked != 3 || found.Capacity.Goal.Verdict != result.Fail {
		t.Errorf("%+v", found)
	}
}

func TestATargetThatOverloadSilencesHasACapacity(t *testing.T) {
	for _, first := range []string{"agents: 50", "agents: 2000"} {
		found := queue{tasks: 3000, meddle: past(300, silence)}.search(t, first)
		if expectCapacity(t, found, 300); found.Capacity.Limit.Outcome != result.StepSilent {
			t.Errorf("%+v", found.Capacity.Limit)
		}
	}
}

func TestATargetThatIsDownHasNone(t *testing.T) {
	for dies := range 8 {
		for _, afterwards := range []func(*result.Result){silence, neverBegin} {
			found := queue{tasks: 700, meddle: func(number int, _ *scenario.Scenario, found *result.Result) {
				if number == dies {
					silence(found)
				} else if number > dies {
					afterwards(found)
				}
			}}.search(t, "capacity: {goal: 600}")
			expectNoCapacity(t, found, result.Inconclusive, "the target is down")
		}
	}
	found := queue{tasks: 700, meddle: past(0, neverBegin)}.search(t, "")
	expectNoCapacity(t, found, result.Inconclusive, "connection refused")
}

func TestATrialWithAGapIsRepeated(t *testing.T) {
	found := queue{tasks: 700, meddle: func(number int, _ *scenario.Scenario, found *result.Result) {
		if number == 1 {
			stall(found)
			found.IncidentTotals = map[string]uint64{result.IncidentGap: 1}
		}
	}}.search(t, "")
	if expectCapacity(t, found, 700); found.Capacity.Steps[1].Outcome != result.StepVoid || found.Capacity.Steps[2].Load != 400 {
		t.Errorf("%+v", found.Capacity.Steps)
	}
}

func TestAStoppedSearchIsNoPass(t *testing.T) {
	s := parse(t, []byte(profile))
	rounds := queue{tasks: 700}.trials(t, s, 100)
	for done := 1; done < len(rounds); done++ {
		found, err := New(s).Conclude("out", rounds[:done], true)
		if err != nil {
			t.Fatal(err)
		}
		expectNoCapacity(t, found, result.Inconclusive, "stopped")
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, settings := range []string{"vary: lease", "goal: -1", "goal: 1.5", "goal: 1e12", "goal: 9, max: 8", "precision: 5", "confirm: 99", "vary: rate, max: 0.001"} {
		if _, err := scenario.Parse("test", []byte("capacity: {"+settings+"}"), nil, nil); err == nil {
			t.Errorf("%s is accepted", settings)
		}
	}
}
