package capacity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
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

func TestTheLogSaysWhatGaveWayAndHowTheSearchStands(t *testing.T) {
	s := parse(t, []byte(profile+"agents: 50"))
	rounds := queue{tasks: 300}.trials(t, s)
	var left []time.Duration
	for done := range len(rounds) + 1 {
		left = append(left, newPlan(s).Forecast(rounds[:done]).Left)
	}
	if last := len(rounds); left[last] != 0 || left[last-1] == 0 || left[0] <= left[last-1] {
		t.Errorf("the time left went %v", left)
	}
	ramped := newPlan(s).Forecast(rounds[:1])
	var from, to float64
	if _, err := fmt.Sscanf(ramped.SoFar, "about %f to %f agents", &from, &to); err != nil || from > 300 || to < 300 || !strings.Contains(ramped.Outcome, "the ramp reached") {
		t.Errorf("after the ramp: %+v", ramped)
	}
}

func TestOnlyOneTrialWaitsToStageWhatItsLoadLeftUntested(t *testing.T) {
	found := queue{tasks: 300, meddle: func(number int, tried *scenario.Scenario, found *result.Result) {
		if quick := cohort.LoadOf(tried, time.Second).SettlesQuickly; quick != (number > 1) {
			t.Errorf("trial %d settles quickly: %v", number, quick)
		}
		if number == 0 {
			found.Settling = nil
		} else if number > 1 {
			found.Invariants[0].UntestedPart = "a part"
		}
	}}.search(t, "agents: 50")
	if expectCapacity(t, found, 300); found.Invariants[0].UntestedPart != "" {
		t.Errorf("%+v, though an earlier trial tested all of it", found.Invariants[0])
	}
}

// The last release doubled its load from the first trial on, and measured each for the whole duration.
func TestASearchThatBeganWithoutARampGoesOn(t *testing.T) {
	s := parse(t, []byte(profile+"agents: 50"))
	for done := 1; done <= 4; done++ {
		q := queue{tasks: 300}
		for number := range done {
			tried := newPlan(s).step(float64(int(50)<<number), number, 8*time.Second)
			tried.Thresholds = defaultThresholds
			found := q.soak(t, tried)
			found.Decide()
			q.earlier = append(q.earlier, []series.Trial{{Folder: fmt.Sprint("old/", number), Scenario: tried, Result: found}})
		}
		expectCapacity(t, q.search(t, "agents: 50"), 300)
	}
}

func TestALoadThatFailsOnlyInTimeIsNotTheAnswer(t *testing.T) {
	found := queue{tasks: 300, meddle: func(number int, s *scenario.Scenario, found *result.Result) {
		if number > 0 && s.Agents > 250 && len(found.Timeline) > 11 {
			stall(found)
		}
	}}.search(t, "")
	if expectCapacity(t, found, 250); found.Capacity.Sustained.Agents.Value > 250 {
		t.Errorf("%+v", found.Capacity.Steps)
	}
}

func TestTheAnswerHoldsForTheDurationWhateverLeaseIsGranted(t *testing.T) {
	for _, grants := range []time.Duration{2 * time.Second, 15 * time.Second, 20 * time.Second} {
		// As a float, 8.2 leases of 15 s are a nanosecond short of this duration.
		s := parse(t, []byte(strings.Replace(profile, "duration: 8s", "duration: 123s\nlease: 15s\nagents: 50", 1)))
		found, err := New(s).Conclude("out", queue{tasks: 300, grants: grants}.trials(t, s), false)
		if err != nil {
			t.Fatal(err)
		}
		expectCapacity(t, found, 300)
		if held := slices.DeleteFunc(found.Timeline, func(point result.Point) bool { return point.Phase != measured }); len(held) < 123 || len(held) > 124 {
			t.Errorf("with leases of %v, it held for %d seconds", grants, len(held))
		}
	}
}

func TestRatesAreRounded(t *testing.T) {
	p := newPlan(parse(t, []byte("capacity: {vary: rate}")))
	if got := []float64{p.above(28.6), p.above(99.9), p.below(28.7), p.below(100), p.roundDown(99.99)}; !slices.Equal(got, []float64{28.7, 100, 28.6, 99, 99.9}) {
		t.Error(got)
	}
	steps := queue{tasks: 3000}.search(t, "agents: 50\ncapacity: {vary: rate, max: 1234}").Capacity.Steps
	if steps[0].Load != 1234 || steps[1].Outcome == result.StepRamp {
		t.Errorf("%+v", steps)
	}
}

func TestAStepEndsOnceItHasFailed(t *testing.T) {
	for _, rule := range []string{"p99 < 50ms", "heartbeat.p(99.5) ≤ 1ms", "Complete.P99<0.25 leases", "max < 1s", "backlog < 100"} {
		p := newPlan(parse(t, []byte(profile+"thresholds: ['"+rule+"']")))
		tried := parse(t, p.step(1000, 1, 20*time.Second).YAML())
		if found := (queue{tasks: 300}).soak(t, tried); len(found.Timeline) > 4 || found.Thresholds[0].Verdict != result.Fail {
			t.Errorf("%s: after %d seconds, %+v", rule, len(found.Timeline), found.Thresholds)
		}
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
		if s.Load >= agents.Low && s.Outcome == result.StepHeld {
			held++
		} else if s.Load >= agents.High && s.Load <= 1.1*agents.High && s.Outcome != result.StepHeld {
			failed++
		}
	}
	if held < 3 || failed < 3 || agents.High > 1.1*agents.Low || c.Limit.Load != agents.High {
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
	if limit := (queue{tasks: 300}).search(t, "thresholds: [{rule: heartbeat.p99 < 10ms}]").Capacity.Limit; limit.Outcome != result.StepThreshold {
		t.Errorf("%+v, want a threshold", limit)
	}
	// Calls can queue while no task does.
	if limit := (queue{tasks: 300, meddle: past(0, func(found *result.Result) {
		for i := range found.Timeline {
			found.Timeline[i].Backlog = 0
		}
	})}).search(t, "thresholds: [{rule: error_rate < 1%}]").Capacity.Limit; limit.Outcome != result.StepSaturated {
		t.Errorf("%+v, want saturation", limit)
	}
	// Tasks can pile up while every call is prompt. Those that are never created leave no backlog.
	for want, shown := range map[result.Outcome]float64{result.StepBacklog: 1, result.StepRate: 0} {
		found := queue{tasks: 300, meddle: func(_ int, _ *scenario.Scenario, found *result.Result) {
			for i := range found.Timeline {
				found.Timeline[i].P50, found.Timeline[i].Backlog = 1, shown*found.Timeline[i].Backlog
			}
		}}.search(t, "thresholds: [{rule: error_rate < 1%}]")
		if expectCapacity(t, found, 300); found.Capacity.Limit.Outcome != want {
			t.Errorf("%+v, want %v", found.Capacity.Limit, want)
		}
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
	found := queue{tasks: 3000, meddle: func(number int, _ *scenario.Scenario, found *result.Result) {
		if number < 2 {
			return
		}
		found.ViolatingTasks, found.Invariants[0].Violations = 1, 1
		found.Witnesses = []check.Witness{{Invariant: "exclusive", File: "witnesses/1.jsonl"}}
	}}.search(t, "capacity: {goal: 400}")
	expectNoCapacity(t, found, result.Fail, "agents, exclusive was violated once")
	if found.Witnesses[0].File != "trials/2/witnesses/1.jsonl" || found.Invariants[0].Checked != 3 || found.Capacity.Goal.Verdict != result.Fail {
		t.Errorf("%+v", found)
	}
}

func TestATargetThatOverloadSilencesHasACapacity(t *testing.T) {
	for _, first := range []string{"agents: 50", "agents: 2000"} {
		found := queue{tasks: 3000, meddle: past(300, silence)}.search(t, first+"\ncapacity: {within: 10m}")
		if expectCapacity(t, found, 300); found.Capacity.Limit.Outcome != result.StepSilent {
			t.Errorf("%+v", found.Capacity.Limit)
		}
	}
}

func TestATargetThatIsDownHasNone(t *testing.T) {
	for dies := range (queue{tasks: 700}).search(t, "capacity: {goal: 600}").Capacity.Steps {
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
	if expectCapacity(t, found, 700); found.Capacity.Steps[1].Outcome != result.StepVoid || found.Capacity.Steps[2].Load != found.Capacity.Steps[1].Load {
		t.Errorf("%+v", found.Capacity.Steps)
	}
}

func TestAStoppedSearchIsNoPass(t *testing.T) {
	s := parse(t, []byte(profile))
	rounds := queue{tasks: 700}.trials(t, s)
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

func TestNoLoadIsTriedOverAndOver(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		tasks := float64(20 + random.IntN(200))
		settings := fmt.Sprintf("agents: 20\nthresholds: [%s]\ncapacity: {precision: %v, confirm: %d, goal: %.0f}",
			[]string{"p99 < 2 leases", "p99 < 100ms", "error_rate < 1%"}[random.IntN(3)], []float64{0.02, 0.05, 0.3, 1}[random.IntN(4)], 1+random.IntN(2), tasks*(0.5+random.Float64()))
		found, tried := queue{tasks: tasks}.search(t, settings), map[float64]int{}
		for _, s := range found.Capacity.Steps {
			if tried[s.Load]++; tried[s.Load] == 8 {
				t.Errorf("a target of %v had %v again and again, under\n%s\n%q", tasks, s.Load, settings, found.Reasons)
			}
		}
	}
}
