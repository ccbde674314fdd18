package capacity

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testqueue"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// replayed runs the given trials, each on a fresh server whose slowness depends on the time since it began.
func (sh shape) replayed(t *testing.T, p *plan, slowness func(since time.Duration) float64, trials ...*scenario.Scenario) *loadSearch {
	var rounds [][]series.Trial
	for number, trial := range trials {
		tried, server := parse(t, trial.YAML()), testqueue.New(testqueue.Shape(sh), 1)
		var began time.Time
		server.Slowness = func() float64 {
			began = cmp.Or(began, time.Now())
			return slowness(time.Since(began))
		}
		found, _ := soak(t, server, tried)
		rounds = append(rounds, []series.Trial{{Folder: fmt.Sprint(number), Scenario: tried, Result: found}})
	}
	return p.replay(rounds)
}

func TestASlowSpellInTheGentleRampDoesNotMoveTheAnswer(t *testing.T) {
	t.Parallel()
	base, server := parse(t, []byte(starter)), shape{Slots: 4, Service: 4 * ms}
	trials := map[time.Duration]bool{}
	found := server.search(t, base, func(began, _ time.Duration) float64 {
		if trials[began] = true; len(trials) == 3 {
			return 1.15
		}
		return 1
	})
	if name := found.rounds[2][0].Scenario.Name; !strings.HasPrefix(name, gentle.name) {
		t.Fatalf("the third trial was %s", name)
	}
	if share := found.answer() / server.truth(t, base); share < 0.95 || share > 1 {
		t.Errorf("%.3f of the truth: %+v", share, found.Capacity.Steps)
	}
}

// A table gets slower as its dead rows pile up. This one ends at 1,000 calls a second, which 386 agents bring.
func TestABriefTrialDoesNotExcuseALongOneThatEndedInAQueue(t *testing.T) {
	t.Parallel()
	p := newPlan(parse(t, []byte(starter)))
	ageing := func(since time.Duration) float64 { return 0.85 + 0.15*min(since.Seconds()/30, 1) }
	l := shape{Slots: 4, Service: 4 * ms}.replayed(t, p, ageing,
		p.ramp(200, steep, 0), p.step(300, 1, 12*time.Second), p.step(370, 2, p.inFull()), p.step(410, 3, p.inFull()), p.step(445, 4, 6*time.Second))
	if answer := l.answer(); answer == nil || answer.load != 370 || l.steps[3].Outcome != result.StepSaturated {
		t.Errorf("370 agents are not the answer, and 410 %s", l.steps[3].Outcome)
	}
}

func TestAWideBracketNamesATargetThatSlowsOnceCallsQueue(t *testing.T) {
	t.Parallel()
	p := newPlan(parse(t, []byte(starter)))
	l := shape{Slots: 4, Service: 4 * ms, Crowding: 0.2}.replayed(t, p, steady,
		p.ramp(200, steep, 0), p.step(240, 1, 12*time.Second), p.step(312, 2, p.inFull()), p.step(355, 3, 6*time.Second), p.step(420, 4, 12*time.Second))
	if why := l.unsure(); !strings.Contains(why, "once they queued") {
		t.Error(why)
	}
}

func TestAProbeDoesNotCreepUpOnALoadThatHeld(t *testing.T) {
	p := newPlan(parse(t, []byte(starter)))
	l := &loadSearch{
		plan: p, limit: estimate{load: 388, spread: 0.015, saturation: func(*step) string { return "" }},
		low: &level{load: 390}, high: &level{load: 458, failed: []step{{guess: 384}}},
	}
	if load := l.loadBesideEstimate(); load != p.upperEnd(390) {
		t.Errorf("after 390 agents held, it tries %v", load)
	}
}

func TestOnlyAQueueAtItsEndStarvesAStep(t *testing.T) {
	const faulty = "faults: [{kind: random, every: 3 leases, for: 1 lease}]\n"
	for name, c := range map[string]struct {
		scenario                string
		pointSeconds, p50, errs float64
		starved                 bool
	}{
		"a queue":             {starter, 1, 80, 0, true},
		"in merged points":    {starter, 8, 80, 0, true},
		"prompt, with errors": {starter, 1, 4, 60, false},
		"under faults":        {starter + faulty, 1, 80, 0, false},
	} {
		flow := callFlow{plan: newPlan(parse(t, []byte(c.scenario))), sampled: true, calm: 4, perTask: 2}
		s := step{Step: result.Step{Load: 400, P50: 4, CallsPerSecond: flow.demand(400)}, seconds: 40 * c.pointSeconds}
		for i := range 40 {
			point := result.Point{Seconds: c.pointSeconds, P50: 4, CallsPerSecond: s.CallsPerSecond}
			if i >= 30 {
				point.P50, point.CallsPerSecond, point.ErrorsPerSecond = c.p50, 0.95*s.CallsPerSecond+c.errs, c.errs
			}
			s.points = append(s.points, point)
		}
		if why := flow.starvation(&s); (why != "") != c.starved {
			t.Errorf("%s: %q", name, why)
		}
	}
}

func TestOnlyAPromptStepThatGotClearlyMoreThroughDiscreditsARamp(t *testing.T) {
	ramp := func(count float64) stretch {
		return stretch{step: &step{Step: result.Step{Outcome: result.StepRamp}}, counts: []float64{count, count, count}}
	}
	for mostPrompt, want := range map[float64]float64{0: 1000, 1002: 1000, 1020: 1100} {
		if got, _ := ceilingOf([]stretch{ramp(1400), ramp(1100), ramp(1000)}, mostPrompt); got != want {
			t.Errorf("after a step with %v calls a second, the ceiling is %v", mostPrompt, got)
		}
	}
}

func TestTheLastChanceIsUnderTheWorstThatTheTargetHasDone(t *testing.T) {
	t.Parallel()
	const slowest = 1.3
	base, server := parse(t, []byte(starter+"capacity: {within: 1s}\n")), shape{Slots: 4, Service: 4 * ms}
	p, trial, latest := newPlan(base), 0, time.Duration(0)
	slowInTheFourth := func(since time.Duration) float64 {
		if since < latest {
			trial++
		}
		if latest = since; trial == 3 {
			return slowest
		}
		return 1
	}
	l := server.replayed(t, p, slowInTheFourth, p.ramp(200, steep, 0), p.step(200, 1, p.inFull()), p.step(430, 2, p.inFull()), p.step(370, 3, p.inFull()))
	worst := server.truth(t, base) / slowest
	if load := l.lastChance(l.aim(), 200); load > worst || load < 0.9*worst {
		t.Errorf("it is %v agents, where the target took %.0f at its worst and the aim is %v", load, worst, l.aim())
	}
}

// The server answers 2,000 calls a second on average, and the later ramp met three slow seconds.
func TestAFewSecondsThatAgreeByLuckDoNotDiscreditAnEarlierRamp(t *testing.T) {
	ramp := func(load float64, counts ...float64) stretch {
		return stretch{step: &step{Step: result.Step{Outcome: result.StepRamp, Load: load}}, counts: counts}
	}
	if got, _ := ceilingOf([]stretch{ramp(1539, 1981, 2004, 1935, 2085), ramp(816, 1888, 1895, 1912)}, 0); got < 1950 {
		t.Errorf("the ceiling is %v", got)
	}
}
