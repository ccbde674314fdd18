package capacity

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// timed is a target whose limit only trials can place, since it gives no sign before it stalls.
// It adds up how long they take, with a pause before each that the function gives.
func timed(took *time.Duration, pause func(number int) time.Duration) queue {
	var now time.Time
	return queue{tasks: 5000, meddle: func(number int, s *scenario.Scenario, found *result.Result) {
		if s.Agents > 333 {
			stall(found)
		}
		length := time.Duration(len(found.Timeline)) * time.Second
		found.Run.Started = now.Add(pause(number))
		now, *took = found.Run.Started.Add(length), *took+length+min(pause(number), 5*time.Second)
	}}
}

func steadily(int) time.Duration { return 4 * time.Second }

func TestASearchOutOfTimeSaysHowWideItsBracketIs(t *testing.T) {
	var took time.Duration
	found := timed(&took, steadily).search(t, "agents: 50\ncapacity: {max: 800, within: 150s}")
	expect(t, found, result.Pass, "capacity: ")
	agents := found.Capacity.Sustained.Agents
	if took > 150*time.Second || agents.Value > 333 || agents.High <= 333 || agents.High <= 1.05*agents.Value {
		t.Errorf("after %v: %+v", took, agents)
	}
	if said := found.Reasons[1]; said != found.Capacity.Unsure || !strings.Contains(said, "% wide, not 5%, because there was no time") || !strings.Contains(said, "--within 9m") {
		t.Error(said)
	}
}

func TestALongerSearchNarrowsTheBracket(t *testing.T) {
	for _, settings := range []string{"within: 9m", "precision: 0.05", "confirm: 2"} {
		c := timed(new(time.Duration), steadily).search(t, "agents: 50\ncapacity: {max: 800, "+settings+"}").Capacity
		if agents := c.Sustained.Agents; agents.Value > 333 || agents.High > 1.05*agents.Value || c.Unsure != "" {
			t.Errorf("%s: %+v %s", settings, agents, c.Unsure)
		}
	}
}

func TestAGoalWithinAWideBracketIsNeitherYesNorNo(t *testing.T) {
	found := timed(new(time.Duration), steadily).search(t, "agents: 50\ncapacity: {max: 800, within: 150s, goal: 330}")
	expect(t, found, result.Inconclusive, "no time to decide whether the target takes 330 agents")
}

func TestAGoalIsRefusedOnlyOnFailuresThatAgree(t *testing.T) {
	for within := 50; within <= 200; within += 10 {
		for stalled := range 6 {
			found := queue{tasks: 300, meddle: func(number int, _ *scenario.Scenario, found *result.Result) {
				if number == stalled {
					found.Timeline = found.Timeline[:min(len(found.Timeline), 14)]
					stall(found)
				}
			}}.search(t, fmt.Sprintf("agents: 50\ncapacity: {goal: 290, within: %ds}", within))
			if found.Verdict == result.Fail {
				t.Errorf("within %ds, after a stall in trial %d: %q", within, stalled, found.Reasons)
			}
		}
	}
}

func TestTheWaitBeforeAResumeIsNotCounted(t *testing.T) {
	loads := func(resumed int) (loads []float64) {
		found := timed(new(time.Duration), func(number int) time.Duration {
			if number == resumed {
				return time.Hour
			}
			return time.Second
		}).search(t, "agents: 50\ncapacity: {max: 800}")
		for _, s := range found.Capacity.Steps {
			loads = append(loads, s.Load)
		}
		return loads
	}
	want := loads(0)
	for resumed := range want {
		if got := loads(resumed); !slices.Equal(got, want) {
			t.Errorf("resumed before trial %d, it tried %v, not %v", resumed, got, want)
		}
	}
}

func TestOnlyTheMaxIsCalledTheMostThatMayBeTried(t *testing.T) {
	for within := 30; within <= 150; within += 10 {
		found := queue{tasks: 3000}.search(t, fmt.Sprintf("agents: 50\ncapacity: {max: 1000, within: %ds}", within))
		if atMax := strings.Contains(found.Reasons[0], "the most that"); atMax != (found.Capacity.AtLeast == 1000) {
			t.Errorf("within %ds: %q", within, found.Reasons)
		}
	}
}

// This target's agents make none of the polls that the search counts on.
func TestNoTrialIsFarAboveAllThatWasTried(t *testing.T) {
	most := 0.0
	for _, s := range (queue{tasks: 17}).search(t, "agents: 50\ncapacity: {vary: rate}").Capacity.Steps {
		if most > 0 && s.Load > stepUp*most {
			t.Errorf("%v follows %v", s.Load, most)
		}
		most = max(most, s.Load)
	}
}

func TestARampClosesTheBracketIfNoStepFailsInTime(t *testing.T) {
	found := queue{tasks: 300}.search(t, "agents: 50\ncapacity: {within: 55s}")
	expect(t, found, result.Pass, "capacity: ")
	if c := found.Capacity; c.Limit.Outcome != result.StepRamp || c.Sustained.Agents.Value > 300 || c.Sustained.Agents.High < 300 || !strings.Contains(c.Unsure, "no time") {
		t.Errorf("%q: %+v", found.Reasons, c.Steps)
	}
}

func TestARampIsGentleOnceWhateverItsLoads(t *testing.T) {
	for settings, tasks := range map[string]float64{"agents: 1\nrate: 100\ncapacity: {confirm: 2}": 320, "agents: 1000\ncapacity: {max: 1200, within: 1h}": 600} {
		gentleRamps := 0
		for _, round := range (queue{tasks: tasks}).trials(t, parse(t, []byte(profile+settings))) {
			if strings.HasPrefix(round[0].Scenario.Name, gentle.name) {
				gentleRamps++
			}
		}
		if gentleRamps != 1 {
			t.Errorf("%d gentle ramps under\n%s", gentleRamps, settings)
		}
	}
}

func TestNoRampAloneSaysThatNoLoadHolds(t *testing.T) {
	for tasks := 5.0; tasks < 12; tasks += 0.5 {
		steps := queue{tasks: tasks}.search(t, "agents: 8\ncohorts: 8").Capacity.Steps
		if !slices.ContainsFunc(steps, func(s result.Step) bool { return s.Outcome != result.StepRamp }) {
			t.Errorf("a target of %v: %+v", tasks, steps)
		}
	}
}
