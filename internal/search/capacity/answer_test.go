package capacity

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
)

func steady(time.Duration) float64 { return 1 }

// The full trial is 1% too much for this server, which a queue hides for as long as it lasts.
func TestOutOfTimeAHeavierTrialVouchesForTheAim(t *testing.T) {
	t.Parallel()
	base, server := parse(t, []byte(starter)), shape{Slots: 4, Service: 4 * ms}
	p, truth := newPlan(base), server.truth(t, base)
	tooMuch := p.round(1.01 * truth)
	ran := server.replayed(t, p, steady,
		p.ramp(200, steep, 0), p.step(290, 1, p.inFull()), p.step(tooMuch, 2, p.inFull()), p.step(p.round(1.06*truth), 3, 12*time.Second))
	var rounds [][]series.Trial
	for _, s := range ran.steps {
		rounds = append(rounds, []series.Trial{s.trial})
	}
	under := func(settings string) *plan { return newPlan(parse(t, []byte(starter+"capacity: {"+settings+"}\n"))) }

	found, err := under("within: 1s").Conclude("out", rounds, false)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, found, result.Pass, "capacity: ")
	c := found.Capacity
	if share := c.Sustained.Agents.Value / truth; share < 0.95 || share > 1 {
		t.Errorf("%.3f of the truth: %+v", share, c.Steps)
	}
	if asked := p.tasksAt(c.Sustained.Agents.Value, p.lease()); !near(c.Sustained.TasksPerSecond.Value, asked, 0.02) || c.Sustained.TasksPerSecond.Value > 1.0001*asked {
		t.Errorf("%+v, where the answer asks for %v", c.Sustained, asked)
	}
	if c.Shown != "2" || !slices.ContainsFunc(found.Reasons, func(said string) bool { return strings.Contains(said, "scaled down from") }) {
		t.Errorf("it shows trial %s, and says %q", c.Shown, found.Reasons)
	}

	found, _ = under("within: 1s, goal: "+figure(tooMuch)).Conclude("out", rounds, false)
	if found.Verdict == result.Pass {
		t.Errorf("want of time met a goal above the limit: %q", found.Reasons)
	}
	l := under("within: 1s").replay(rounds)
	l.goal = l.above(l.limit.load)
	if l.low = (&level{load: l.goal}); l.aim() != l.goal || l.answer().load >= l.goal {
		t.Errorf("a brief trial of %v agents, above the estimate, made the answer %v", l.goal, l.answer().load)
	}
	if l := under("within: 1h").replay(rounds); l.answer().load != 290 || l.next() == nil {
		t.Errorf("with time left, %v agents are the answer", l.answer().load)
	}
}

func TestATrialThatEndedInAQueueVouchesForNothing(t *testing.T) {
	t.Parallel()
	p := newPlan(parse(t, []byte(starter+"capacity: {within: 1s}\n")))
	ageing := func(since time.Duration) float64 { return 0.85 + 0.15*min(since.Seconds()/30, 1) }
	l := shape{Slots: 4, Service: 4 * ms}.replayed(t, p, ageing, p.ramp(200, steep, 0), p.step(300, 1, p.inFull()), p.step(410, 2, p.inFull()))
	if answer := l.answer(); answer.load != 300 || l.aim() <= 300 {
		t.Errorf("%v agents are the answer, and %v the aim", answer.load, l.aim())
	}
}

func TestBriefTrialsDoNotEndTheSearchForAVagueCrossing(t *testing.T) {
	p := newPlan(parse(t, []byte(starter)))
	lasting := func(length time.Duration) step {
		return step{trial: series.Trial{Scenario: p.step(1000, 0, length), Result: &result.Result{Run: &result.RunInfo{Lease: 2}}}}
	}
	full, brief := lasting(p.inFull()), lasting(shortestStep)
	for spread, want := range map[float64]float64{0.02: 980, 0.005: 0} {
		l := &loadSearch{plan: p, limit: estimate{load: 980, spread: spread}}
		l.levels = []*level{{load: 950, held: []step{full}}, {load: 1025, held: []step{brief}}, {load: 1045, failed: []step{brief, brief}}}
		l.low, l.high = l.levels[1], l.levels[2]
		if load, _ := l.probe(); load != want {
			t.Errorf("with a spread of %v, it tries %v", spread, load)
		}
	}
}
