package capacity

import (
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// isTight reports whether even the lightest load at which a ramp began used much of a threshold on latency.
func (l *loadSearch) isTight() bool {
	const much = 0.25
	light := math.Inf(1)
	for _, s := range l.steps {
		if s.Outcome == result.StepRamp {
			light = min(light, s.lightP99())
		}
	}
	return l.ramps > 0 && slices.ContainsFunc(l.thresholds, func(threshold scenario.Threshold) bool {
		rule, _ := threshold.Parse()
		return timesCalls(rule) && !isFinal(threshold) && light > much*result.Millis(rule.Time.Of(l.lease()))
	})
}

// lightP99 is that of the usual second in a ramp's warm-up, so that no stall counts.
func (s *step) lightP99() float64 {
	var each []float64
	for _, point := range s.points {
		if point.Phase == warmUp {
			each = append(each, point.P99)
		}
	}
	return median(each)
}

// loadAtCrossing returns a load just above a crossing until one has failed there, and then
// the crossing itself while it is vague. Only there does a reading not depend on the curve's slope.
func (l *loadSearch) loadAtCrossing() float64 {
	const enough = 8
	crossing, lower := l.limit.load, l.answerOrAim()
	upper := l.upperEnd(lower)
	if !l.isSharp() {
		// A failure lowers the estimate, and the answer with it.
		upper = max(l.round(crossing*(1+l.precision/5)), l.above(lower))
	}
	switch upper = l.within(upper); {
	case (l.high == nil || l.high.load > max(upper, l.upperEnd(lower))) && (l.low == nil || l.low.load < upper):
		return upper
	case l.high == nil:
		return l.loadToBracket()
	case l.isSharp() || l.tried(crossing*(1-l.precision/2), crossing*(1+l.precision/2)) >= enough:
		return 0
	}
	return l.within(l.round(crossing))
}

// fitAtCrossing fits a probe of a crossing into the time left, or returns zero. Near a crossing a trial fails by
// chance. So the last few are full, to be as many chances of an answer, and get lighter until one has held.
func (l *loadSearch) fitAtCrossing(probe float64, length time.Duration) (float64, time.Duration) {
	// These trials will sharpen the estimate, so they go by the least margin.
	hoped, full := l.aimAt(l.leastMargin()), max(l.fully(probe), length)
	unplaced := l.high == nil || l.limit.spread > l.leastMargin()
	switch {
	case l.hasTimeFor(length, full, full, full), unplaced && l.hasTimeFor(length, full, full):
		return probe, length
	case l.voucher(hoped) != nil:
		// Even an empty step counts against the most trials.
		if longest := l.longestInTime(full); longest >= l.briefly(probe, 0) && l.hasTimeFor(0) {
			return probe, longest
		}
	case l.hasTimeFor(full, full):
		return min(probe, l.aimAt(l.precision/4)), full
	case l.hasTimeFor(full) && l.voucher(hoped*(1-2*l.precision)) != nil:
		// Little is lost if this one fails.
		return l.aimAt(l.precision / 2), full
	}
	return 0, 0
}
