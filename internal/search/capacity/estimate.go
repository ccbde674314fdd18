package capacity

import (
	"cmp"
	"slices"

	"github.com/leasesoak/leasesoak/internal/result"
)

// estimate is where some measure, taken over all trials, puts the limit. Its zero value is none.
type estimate struct {
	// spread is the standard error, as a share of the load.
	load, spread float64
	// leeway is the share by which a brief trial may be heavier than a crossing, and hold as a rule.
	leeway float64
	// basis names the measure.
	basis string
	// saturation is set for a ceiling. It says what queued in a step, or is empty if nothing did.
	saturation func(*step) string
}

func (e estimate) isCrossing() bool { return e.load > 0 && e.saturation == nil }

const (
	// sureErrors is how many standard errors an answer keeps below an estimate, at the least.
	sureErrors = 2
	// enoughErrors is how many must fit into that margin for more trials to be of no use.
	enoughErrors = 3.5
	// vaguest is the widest spread of an estimate that is of use.
	vaguest = 0.1
)

// weigh sorts the steps into those that held and those that did not, and finds the
// lowest estimate that they bear out.
func (l *loadSearch) weigh(steps []step) {
	l.steps = steps
	countable := l.countable(steps)
	l.calls = l.measureCalls(countable)
	estimates := slices.DeleteFunc([]estimate{l.calls.estimate(), l.estimateByTasks(countable), l.estimateByCrossing(steps)}, func(e estimate) bool {
		// No arithmetic can put the limit far above every load that was tried.
		return e.load == 0 || e.spread > vaguest || !slices.ContainsFunc(steps, func(s step) bool { return e.load < s.Load*guessError })
	})
	if !slices.ContainsFunc(steps, func(s step) bool { return s.Outcome == result.StepThreshold }) {
		estimates = withoutDoubtfulCrossing(estimates)
	}
	steps = review(steps, estimate{saturation: l.calls.starvation})
	l.sort(steps)
	kept, low := l.heldInFull(), l.low
	l.choose(estimates, steps)
	l.keptRules = slices.DeleteFunc(kept, func(s step) bool { return (low == nil || s.Load > low.load) && !l.failedOnlyByChance(s.Load) })
}

// withoutDoubtfulCrossing drops a crossing that no failure bears out, unless it is surely under every ceiling.
func withoutDoubtfulCrossing(estimates []estimate) []estimate {
	return slices.DeleteFunc(slices.Clone(estimates), func(e estimate) bool {
		return e.isCrossing() && slices.ContainsFunc(estimates, func(ceiling estimate) bool {
			return !ceiling.isCrossing() && ceiling.load*(1-sureErrors*ceiling.spread) < e.load
		})
	})
}

// failedOnlyByChance reports whether the limit is a crossing that has weighed every failure up to a load as a near miss.
func (l *loadSearch) failedOnlyByChance(upTo float64) bool {
	return l.limit.isCrossing() && !slices.ContainsFunc(l.steps, func(s step) bool {
		share := l.thresholdUse(&s).share
		return s.overloaded() && s.Load <= upTo && (!isNear(&s, share) || share >= nearFactor)
	})
}

// choose takes the lowest of the estimates that the steps do not refute.
func (l *loadSearch) choose(estimates []estimate, steps []step) {
	// Of two that may be the same limit, the sharper comes first.
	slices.SortFunc(estimates, func(a, b estimate) int { return cmp.Compare(a.load*(1+2*a.spread), b.load*(1+2*b.spread)) })
	if i := slices.IndexFunc(estimates, estimate.isCrossing); i > 0 && estimates[i].load <= estimates[0].load && l.thresholdBindsUnder(estimates[0].load, steps) {
		// The threshold comes first then, however vague its crossing is.
		estimates = slices.Concat(estimates[i:i+1], estimates[:i], estimates[i+1:])
	}
	if len(estimates) > 0 {
		l.lowest = estimates[0].load
	}
	for i, e := range estimates {
		by := e
		if e.isCrossing() && i+1 < len(estimates) {
			// A load that saturates the target is too much, whatever the thresholds make of it.
			by = estimates[i+1]
		}
		if l.sort(review(steps, by)); l.heldAbove(e) {
			continue
		}
		if l.expected = e; !l.failedBelow(e) {
			l.limit = e
			return
		}
	}
	l.sort(steps)
}

// thresholdBindsUnder reports whether a threshold gave way under a ceiling or just above it, or was half used by a light load.
func (p *plan) thresholdBindsUnder(ceiling float64, steps []step) bool {
	return slices.ContainsFunc(steps, func(s step) bool {
		return s.Outcome == result.StepThreshold && s.Load <= ceiling*(1+p.precision/2) || s.Outcome == result.StepHeld && s.Load < lightShare*ceiling && p.thresholdUse(&s).share > 0.5
	})
}

// review fails the steps above an estimate that held only because a queue took up the excess for as long as they
// lasted. A long trial that held is evidence too, so it must be surely above.
func review(steps []step, e estimate) []step {
	steps = slices.Clone(steps)
	for i := range steps {
		s, above := &steps[i], e.load
		if s.planned() > longestStep {
			above *= 1 + sureErrors*e.spread
		}
		if s.Outcome == result.StepHeld && s.Load > above && e.saturation != nil && e.saturation(s) != "" {
			s.Outcome, s.Detail = result.StepSaturated, e.saturation(s)
			s.blame()
		}
	}
	return steps
}

// byChance returns how far on the wrong side of an estimate two trials may fall, and how far one may.
func (l *loadSearch) byChance(e estimate) (two, one float64) {
	return 0.4*l.precision + e.spread, l.precision + 2*e.spread
}

// heldAbove reports whether the trials show an estimate to be too low.
func (l *loadSearch) heldAbove(e estimate) bool {
	two, one := l.byChance(e)
	return l.low != nil && (l.low.load > e.load*(1+one+e.leeway) || l.count(e.load*(1+two+e.leeway), l.low.load, held) > 1)
}

// failedBelow reports whether they show it to be too high.
func (l *loadSearch) failedBelow(e estimate) bool {
	two, one := l.byChance(e)
	return l.high != nil && (l.high.load < e.load/(1+one) || l.count(l.high.load, e.load/(1+two), failed) > 1)
}
