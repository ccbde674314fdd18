package capacity

import (
	"math"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
)

// using returns a step of 30 s whose percentile came to a share of 50 ms.
func (p *plan) using(load, share float64) step {
	threshold, outcome := result.Threshold{Observed: time.Duration(share * float64(50*ms)).String(), Samples: 60_000, Verdict: result.Pass}, result.StepHeld
	if share >= 1 {
		threshold.Verdict, outcome = result.Fail, result.StepThreshold
	}
	found := &result.Result{Run: &result.RunInfo{Lease: 2}, Thresholds: []result.Threshold{threshold}, Timeline: []result.Point{{At: 29, Seconds: 1}}}
	return step{Step: result.Step{Load: load, Outcome: outcome}, trial: series.Trial{Scenario: p.step(load, 0, 30*time.Second), Result: found}}
}

const tightly = starter + "thresholds: [p99 < 50ms]\n"

// The curves are those of a queue with one server, behind a network that takes some of the threshold.
func TestACrossingIsFoundOnAFlatCurveAndASteepOne(t *testing.T) {
	p := newPlan(parse(t, []byte(tightly)))
	for _, network := range []float64{0, 0.4, 0.8} {
		for _, full := range []float64{1080, 1150, 1400} {
			var steps []step
			for _, load := range []float64{750, 1050, 930, 1010, 970} {
				steps = append(steps, p.using(load, network+(1-network)*(full-1000)/(full-load)))
			}
			if found := p.estimateByCrossing(steps); found.load < 960 || found.load > 1000 || found.spread > p.leastMargin() {
				t.Errorf("with a floor of %v and room for %v: %.0f, give or take %.3f", network, full, found.load, found.spread)
			}
		}
	}
}

func TestACrossingIsAsVagueAsItsStepsDisagree(t *testing.T) {
	p := newPlan(parse(t, []byte(tightly)))
	spread := func(scatter float64) float64 {
		var steps []step
		for i, load := range []float64{940, 960, 980, 1000, 1020, 1040} {
			steps = append(steps, p.using(load, math.Pow(load/1000, 5)*(1+scatter*float64(i%2*2-1))))
		}
		return p.estimateByCrossing(steps).spread
	}
	if steady, unsteady := spread(0), spread(0.3); steady == 0 || unsteady < 2*steady {
		t.Errorf("the spreads are %v and %v", steady, unsteady)
	}
	brief := p.using(1000, 0.8)
	brief.trial.Scenario = p.step(1000, 0, shortestStep)
	for _, steps := range [][]step{{p.using(900, 0.4), p.using(1000, 0.6)}, {p.using(50, 0.72), p.using(100, 0.74)}, {brief, p.using(1000, 1.1)}, {p.using(1000, 0.9), p.using(1000, 1.1)}, {p.using(900, 0.1), p.using(1000, 2)}, {p.using(950, 1.3), p.using(1030, 0.4)}} {
		if found := p.estimateByCrossing(steps); found.load != 0 {
			t.Errorf("from %v and %v: %v", steps[0].Step, steps[1].Step, found.load)
		}
	}
}

func TestNoSignOfAQueueIsSetUnderFaults(t *testing.T) {
	for text, signs := range map[string]int{starter: 1, starter + "faults: [{kind: random, every: 3 leases, for: 1 lease}]\n": 0} {
		l := &loadSearch{plan: newPlan(parse(t, []byte(text))), calls: callFlow{sampled: true}}
		if ramp, step := l.callsSign(l.window()), l.queueSigns(time.Minute); len(ramp) != signs || len(step) != signs {
			t.Errorf("%v and %v under\n%s", ramp, step, text)
		}
	}
}

func TestAVagueCrossingComesFirstOnlyWhereAThresholdBinds(t *testing.T) {
	ceiling, crossing := estimate{load: 1000, spread: 0.005, saturation: func(*step) string { return "calls queued" }}, estimate{load: 980, spread: 0.05}
	for _, c := range []struct{ light, near, want float64 }{{0.1, 0.9, 1000}, {0.1, 1.1, 980}, {0.8, 0.9, 980}} {
		l := &loadSearch{plan: newPlan(parse(t, []byte(tightly)))}
		steps := []step{l.using(750, c.light), l.using(990, c.near), l.using(1030, 0.9), l.using(1100, 2)}
		l.steps = steps
		if l.choose([]estimate{ceiling, crossing}, steps); l.limit.load != c.want || l.heaviestHeld() > ceiling.load {
			t.Errorf("%+v: the limit is %v, and %v held", c, l.limit.load, l.heaviestHeld())
		}
	}
}

func TestACrossingIsForetoldBeforeAStepHasFailed(t *testing.T) {
	p := newPlan(parse(t, []byte(tightly)))
	if found := p.estimateByCrossing([]step{p.using(860, 0.6), p.using(925, 0.72), p.using(1000, 0.9)}); found.load < 1000 || found.load > 1050 {
		t.Errorf("it is %.0f", found.load)
	}
}

// An error rate is next to nothing until just under its crossing.
func TestAStepFarUnderTheThresholdBoundsTheCrossing(t *testing.T) {
	p := newPlan(parse(t, []byte(tightly)))
	if found := p.estimateByCrossing([]step{p.using(1020, 1.6), p.using(1060, 2.8), p.using(970, 0.1)}); found.load < 985 || found.load > 1010 {
		t.Errorf("it is %.0f", found.load)
	}
}

func TestARarerTailPutsTheCrossingLowerAndFewerCallsLeaveItVaguer(t *testing.T) {
	estimated := func(percentile string, samples uint64) estimate {
		p := newPlan(parse(t, []byte(starter+"thresholds: ["+percentile+" < 50ms]\n")))
		var steps []step
		for _, load := range []float64{940, 970, 1000, 1030, 1060} {
			s := p.using(load, math.Pow(load/1000, 5))
			s.trial.Result.Thresholds[0].Samples, steps = samples, append(steps, s)
		}
		return p.estimateByCrossing(steps)
	}
	common, rare, thin := estimated("p90", 60_000), estimated("p99.9", 60_000), estimated("p90", 3000)
	if !near(common.load, 1000, 0.005) || rare.load > 985 || thin.spread < 2*common.spread {
		t.Errorf("p90 gives %+v, p99.9 %+v, and a twentieth of the calls %+v", common, rare, thin)
	}
}

func TestAStepWithTooFewSamplesSaysNothingOfTheCrossing(t *testing.T) {
	p := newPlan(parse(t, []byte(tightly)))
	steps, thin := []step{p.using(950, 0.8), p.using(1050, 1.3)}, p.using(1040, 0)
	thin.trial.Result.Thresholds[0] = result.Threshold{Verdict: result.Inconclusive, Observed: "too few samples: 90 of the 100 needed"}
	if without, with := p.estimateByCrossing(steps), p.estimateByCrossing(append(steps, thin)); with.load != without.load {
		t.Errorf("it moved from %.0f to %.0f", without.load, with.load)
	}
}

func TestBriefHoldsThatARareTailExplainsDoNotRefuteItsCrossing(t *testing.T) {
	l := &loadSearch{plan: newPlan(parse(t, []byte(starter+"thresholds: [p99.9 < 50ms]\n")))}
	var steps []step
	for _, load := range []float64{900, 950, 985, 990, 1050} {
		s := l.using(load, math.Pow(load/1000, 5))
		s.trial.Scenario = l.step(load, 0, shortestStep)
		steps = append(steps, s)
	}
	if l.weigh(steps); !l.limit.isCrossing() || l.limit.load > 960 {
		t.Errorf("the limit is %+v", l.limit)
	}
}
