package capacity

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
)

// retreat is the share of a load that failed unforeseen at which the last trial in time is run, if no estimate says more.
const retreat = 0.75

// nextLoad returns a load and for how long to measure it, or zero.
func (l *loadSearch) nextLoad() (float64, time.Duration) {
	if load := l.loadAfterLoss(); load > 0 {
		return load, l.briefly(load, longestStep)
	}
	probe, length := l.probe()
	answer, aim := l.answer(), l.aim()
	full := l.fully(cmp.Or(aim, l.first))
	if l.failsInTime() {
		length = max(length, l.inFull())
	}
	if l.limit.isCrossing() && probe > 0 && probe != l.loadToSample() {
		if load, length := l.fitAtCrossing(probe, length); load > 0 {
			return load, length
		}
	}
	// Time is kept for a full trial of the answer. Until there is one, and for a ceiling that needs
	// few probes, it is also kept for a second.
	onAim, reserved := l.isOnAim(answer), []time.Duration{full}
	if answer == nil || !onAim && l.lowest > 0 && !l.limit.isCrossing() {
		reserved = append(reserved, full)
	}
	fits := func(length time.Duration) bool { return l.hasTimeFor(append(reserved, length)...) }
	if briefest := l.briefly(probe, 0); !l.failsInTime() && !l.calls.needsSample() && (!onAim && !fits(length) && fits(briefest) || !l.hasTimeFor(length)) {
		length = briefest
	}
	switch {
	case probe > 0 && l.high == nil && answer != nil && !l.hasTimeFor(length, full, full) && l.hasTimeFor(full, full):
		// If it is too much it ends early, and if it is not, no time is left to try it twice.
		return probe, full
	case probe > 0 && (l.high == nil || aim == 0):
		// The time limit waits for a bracket.
		return probe, length
	case aim == 0 || l.high != nil && aim >= l.high.load:
		return 0, 0
	case probe > 0 && fits(length), probe == l.loadToSample() && probe > 0 && l.hasTimeFor(length, full):
		// Without the sample, a load that saturates the target would seem to hold.
		return probe, length
	case answer == nil:
		return l.lastChance(aim, 0), full
	case !onAim && l.hasTimeFor(full):
		return l.lastChance(aim, answer.load), full
	case probe > 0 && l.limit.load == 0 && l.high.load > l.upperEnd(probe) && probe > answer.load && l.hasTimeFor(full):
		// A brief trial that held there could not be confirmed in time.
		return probe, full
	case probe > answer.load && l.heaviestHeld() > answer.load && l.hasTimeFor(length):
		// The target takes more for a short time than it was thought to take for long.
		return probe, max(length, l.longestInTime(l.inFull()))
	case probe >= answer.load && l.hasTimeFor(length):
		return probe, length
	}
	return 0, 0
}

// lastChance returns the load to confirm when there may be no time to try another. After a
// surprise it is under the worst that the target has done, and further under if nothing is confirmed.
func (l *loadSearch) lastChance(aim, confirmed float64) float64 {
	if l.high == nil || l.hasTimeFor(l.inFull(), l.inFull()) {
		return aim
	}
	// Only a crossing expects a full trial to fail now and then.
	surprised := !l.limit.isCrossing() && l.failedAsAnswer()
	switch refuted := l.lowest > 0 && l.limit.load == 0; {
	case confirmed > aim, confirmed > 0 && !surprised && !refuted:
		return aim
	case confirmed > 0:
		worst := min(l.high.load, cmp.Or(l.lowest, l.high.load), l.calls.worstLimit())
		return min(aim, max(l.round(worst*(1-l.precision)), l.round(math.Sqrt(confirmed*aim)), l.above(confirmed)))
	case l.limit.load > 0 && !surprised && l.hasTimeFor(0):
		return aim
	case l.limit.isCrossing(), l.limit.load > 0 && l.hasTimeFor(0):
		return l.within(l.round(min(aim, l.lowest/firstStride, l.high.load/firstStride)))
	}
	return l.within(l.round(min(aim, retreat*l.high.load, cmp.Or(l.lowest/firstStride, aim))))
}

// failedAsAnswer reports whether the high end failed in a trial that was longer than a probe.
func (l *loadSearch) failedAsAnswer() bool {
	return slices.ContainsFunc(l.high.failed, func(s step) bool { return l.isFull(s) && s.planned() > longestStep })
}

// failsInTime reports whether a load has failed in a full trial that held in a brief one.
func (l *loadSearch) failsInTime() bool {
	return l.high != nil && slices.ContainsFunc(l.high.failed, l.isFull) && slices.ContainsFunc(l.steps, func(s step) bool {
		return s.Outcome == result.StepHeld && s.Load >= l.high.load && !l.isFull(s)
	})
}

// loadAfterLoss returns the load to try if the last trial measured nothing, or zero.
func (l *loadSearch) loadAfterLoss() float64 {
	if len(l.steps) == 0 {
		return l.first
	}
	switch last := l.last(); {
	case last.Outcome == result.StepVoid:
		return last.Load
	// A target that stopped answering may be overloaded or down. A lighter load tells which.
	case last.Outcome == result.StepSilent && l.low != nil:
		return min(l.low.load, last.Load)
	case last.Outcome == result.StepSilent:
		return l.within(l.round(last.Load / stepDown))
	}
	return 0
}
