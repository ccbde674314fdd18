package capacity

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// probe returns the load that would say most of the limit, and for how long to measure
// it. It is zero once the limit is known well enough.
func (l *loadSearch) probe() (float64, time.Duration) {
	sample := l.loadToSample()
	if (sample == 0 || l.low == nil) && l.high != nil && len(l.high.failed) < min(l.confirm, 2) && l.surprises() {
		// One stall would send the whole search the wrong way.
		return l.high.load, l.briefly(l.high.load, longestStep)
	}
	if sample > 0 && l.isTight() {
		// The crossing needs the time more.
		return sample, l.briefly(sample, longestStep)
	} else if sample > 0 {
		length := l.briefly(sample/sampleLengths, longestSample)
		if l.inFull() <= length*3/2 {
			// For a few seconds more, it is also an answer to fall back on.
			length = max(length, l.inFull())
		}
		return sample, length
	}
	load := l.loadToBracket()
	if l.limit.load > 0 {
		// An estimate that so many trials of one load have left vague gains little from another.
		if load = l.loadByEstimate(); l.tried(load, load) > 2*max(l.confirm, defaultConfirm) {
			load = 0
		}
	}
	if load = cmp.Or(load, l.loadToAgree()); load == 0 && l.answer() != nil && l.high != nil && l.high.load > l.upperEnd(l.answer().load) {
		load = l.loadToBracket()
	}
	if load == 0 {
		return 0, 0
	}
	if l.limit.load > 0 && !l.isSharp() {
		// Each step's warm-up is time that an estimate gains little from.
		return load, max(l.briefly(load, 0), longestStep)
	}
	return load, l.briefly(load, longestStep)
}

// surprises reports whether the high end failed although a heavier load held, or well
// under where the limit was expected and with no near miss to explain it.
func (l *loadSearch) surprises() bool {
	s := &l.high.failed[0]
	switch share := l.thresholdUse(s).share; {
	case share >= 1 && share < nearFactor:
		return false
	case l.heaviestHeld() >= s.Load:
		return true
	case l.count(s.Load, math.Inf(1), failed) > 1 && l.expected.load == 0:
		return false
	case l.expected.load > 0:
		chance, _ := l.byChance(l.expected)
		return s.Load < l.expected.load/(1+chance)
	}
	return (l.guess == 0 || s.Load < l.guess/firstStride) && s.Asked > 0 && s.TasksPerSecond > 0.9*s.Asked
}

// loadToSample returns a load well within the limit, if the calls of one are yet to be counted.
func (l *loadSearch) loadToSample() float64 {
	if !l.calls.needsSample() {
		return 0
	}
	near := l.guess
	if l.low != nil {
		near = l.low.load
	} else if l.high != nil && !l.high.isRamp() {
		near = l.high.load
	}
	load := l.within(l.round(near * sampleShare))
	if near == 0 || len(l.levels) > 0 && (l.levels[0].load <= lightShare*near || l.levels[0].load <= load) {
		return 0
	}
	return load
}

func (l *loadSearch) isSharp() bool { return enoughErrors*l.limit.spread <= l.leastMargin() }

// answerOrAim returns the load that the bracket is to start from.
func (l *loadSearch) answerOrAim() float64 {
	if answer := l.answer(); l.isOnAim(answer) {
		return answer.load
	}
	return l.aim()
}

func (l *loadSearch) loadByEstimate() float64 {
	if l.limit.isCrossing() {
		return l.loadAtCrossing()
	}
	return l.loadBesideEstimate()
}

// loadBesideEstimate returns one end of the bracket that a ceiling promises, until a
// trial has failed at the upper end and the estimate is sharp.
func (l *loadSearch) loadBesideEstimate() float64 {
	lower := l.answerOrAim()
	upper := l.within(max(min(l.upperEnd(lower), l.round(l.limit.load*(1+l.margin()))), l.above(lower)))
	if l.margin() > l.leastMargin() && (!l.isOnAim(l.answer()) || upper <= l.limit.load) {
		upper = l.within(max(upper, l.round(l.limit.load*(1+0.8*l.margin()))))
	}
	// Until a step has failed, there is room above what held, as far as where a ramp gave way.
	roomAbove := l.low != nil && (l.high == nil || l.high.isRamp() && l.high.load > l.upperEnd(l.low.load))
	switch {
	case lower == l.most && l.low != nil && l.low.load == l.most:
		return 0
	case roomAbove && l.low.load >= min(upper, l.limit.load):
		return l.within(max(upper, l.upperEnd(l.low.load)))
	case l.high != nil && l.low != nil && (l.low.load >= upper || l.high.isRamp() && l.low.load >= l.upperEnd(lower)):
		return l.loadToBracket()
	case l.high == nil || l.high.load > max(upper, l.upperEnd(lower)):
		return upper
	case l.isSharp():
		return 0
	}
	// A vague estimate gains most from a load between it and the one that failed.
	from := l.limit.load
	if l.low != nil {
		from = max(from, l.low.load)
	}
	load := min(upper, max(l.round(math.Sqrt(from*l.high.load)), l.upperEnd(l.round(l.limit.load*(1-l.precision/2)))))
	if slices.ContainsFunc(l.steps, func(s step) bool { return s.overloaded() && s.Load <= load && s.seconds == 0 }) {
		// It would fail again before anything had been measured.
		return 0
	}
	return load
}

// loadToBracket steps up, steps down or bisects, where there is no estimate to go by.
func (l *loadSearch) loadToBracket() float64 {
	from, to := 0.0, math.Inf(1)
	var load float64
	switch {
	case len(l.levels) == 0:
		load = cmp.Or(l.guess, l.last().Load)
	case l.high == nil:
		from = l.low.load
		load = max(from*l.stride(from, stepUp), l.above(from))
	case l.low == nil:
		to = l.high.load
		load = min(to/l.stride(to, stepDown), l.below(to))
	case l.high.load > l.low.load*(1+0.6*l.precision):
		from, to = l.low.load, l.high.load
		if load = math.Sqrt(from * to); l.high.isRamp() {
			// A ramp ends far above the limit.
			load = min(load, from*l.stride(from, stepUp))
		}
	default:
		return 0
	}
	if load = l.within(l.round(load)); load <= from || load >= to {
		return 0
	}
	return load
}

// stride grows as the loads tried move away from the lowest estimate, or else the ramp's guess.
func (l *loadSearch) stride(from, longest float64) float64 {
	expected := cmp.Or(l.lowest, l.guess)
	if expected == 0 {
		return longest
	}
	return min(max(from/expected, expected/from, firstStride, 1+l.precision), longest)
}

// loadToAgree returns the goal if it lies within the bracket, and then an end of the
// bracket at which too few trials agree.
func (l *loadSearch) loadToAgree() float64 {
	lower := l.answerOrAim()
	if l.high != nil {
		if goal := l.within(l.goal); lower < goal && goal < l.high.load {
			return goal
		}
		if !l.failuresAgree(l.upperEnd(l.high.load)) {
			return l.high.load
		}
	}
	if lower == 0 {
		return 0
	}
	agree := l.count(lower, math.Inf(1), held)
	if !slices.ContainsFunc(l.levels, func(r *level) bool { return r.load == lower && slices.ContainsFunc(r.held, l.isFull) }) {
		// The full trial is still to come.
		agree++
	}
	if agree < l.confirm {
		return lower
	}
	return 0
}

// failuresAgree reports whether enough trials failed, from the high end up to a load. By
// default one is enough, if an estimate accounts for it. A ramp is none of them.
func (l *loadSearch) failuresAgree(upTo float64) bool {
	accounted := l.base.Capacity.Confirm == 0 && l.limit.load > 0 && l.high.load > l.limit.load
	return !l.high.isRamp() && (accounted || l.count(l.high.load, upTo, failed) >= l.confirm)
}
