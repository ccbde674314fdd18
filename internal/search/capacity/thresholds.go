package capacity

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// window is the stretch that is looked at to end a trial early.
func (p *plan) window() time.Duration { return max(p.lease(), 2*time.Second) }

// stepThresholds are the scenario's own, and then those that end a step of a
// given length once one window has had more bad calls than the whole step may.
func (p *plan) stepThresholds(length time.Duration) []scenario.Threshold {
	own := slices.Clone(p.thresholds)
	var early []scenario.Threshold
	for i, threshold := range own {
		if own[i].Stop = threshold.Stop || isFinal(threshold); own[i].Stop {
			continue
		}
		// An overloaded window has fewer calls than the others.
		if looser, possible := p.loosened(threshold, 2*float64(length)/float64(p.window())); possible {
			early = append(early, looser)
		}
	}
	return append(own, early...)
}

// ownThresholds leaves out those that serve only to end a step early.
func (p *plan) ownThresholds(s step) []result.Threshold {
	all := s.trial.Result.Thresholds
	return all[:min(len(p.thresholds), len(all))]
}

// The signs of a queue are spelt as no loosened threshold is, so that a result tells them apart.
const callsQueue, tasksQueue = "p(50)", "pickup.p(50)"

// queueSigns returns thresholds that end a long step once most calls, or most tasks, have
// queued for a third of it. They go by what a light load showed, and a fault would set them off.
func (l *loadSearch) queueSigns(length time.Duration) (signs []scenario.Threshold) {
	window := max(l.warmUp()+shortestStep, length/3)
	if length <= max(window, longestStep) || len(l.base.Faults) > 0 {
		return nil
	}
	signs = l.callsSign(window)
	countable := l.countable(l.steps)
	if slices.ContainsFunc(countable, func(s step) bool {
		return s.Outcome == result.StepHeld && float64(s.trial.Result.Load.Pickup.Count) > fewestTasks*s.seconds
	}) {
		// A backlog that grew to this within the step would be three times what is allowed.
		piledUp := max(time.Duration(3*mostPiledUp*float64(length)), l.lease()/2)
		signs = append(signs, l.sign(tasksQueue, time.Duration(3*calmWait(countable)*float64(time.Second))+piledUp, window))
	}
	return signs
}

// callsSign ends a trial once the queue of calls is no longer shallow, if a light load has been tried to tell that by.
// A fault would set it off.
func (l *loadSearch) callsSign(window time.Duration) []scenario.Threshold {
	if !l.calls.sampled || len(l.base.Faults) > 0 {
		return nil
	}
	return []scenario.Threshold{l.sign(callsQueue, time.Duration(2*l.calls.calm*float64(time.Millisecond))+l.shallowWait(), window)}
}

func (p *plan) sign(measure string, wait, window time.Duration) scenario.Threshold {
	return scenario.Threshold{Rule: fmt.Sprintf("%s < %dms", measure, wait.Milliseconds()+1), Window: p.span(window), Stop: true}
}

// rampLooseness keeps one stall from ending a ramp.
const rampLooseness = 10

// rampThresholds end a ramp at the first sign of overload.
func (p *plan) rampThresholds(topRate float64) []scenario.Threshold {
	var signs []scenario.Threshold
	for _, threshold := range slices.Concat(p.thresholds, defaultThresholds) {
		sign, possible := p.loosened(threshold, rampLooseness)
		if !possible {
			sign = scenario.Threshold{Rule: threshold.Rule, Window: threshold.Window, Stop: true}
			if !isFinal(sign) {
				sign.Window = p.span(p.window())
			}
		}
		if !slices.Contains(signs, sign) {
			signs = append(signs, sign)
		}
	}
	if backlog := topRate * p.lease().Seconds() / 8; backlog > 0 {
		signs = append(signs, scenario.Threshold{Rule: fmt.Sprintf("backlog < %.0f", max(backlog, 30)), Stop: true})
	}
	return signs
}

// timesCalls reports whether a rule limits how long calls take.
func timesCalls(rule scenario.Rule) bool {
	return rule.Measure == scenario.MeasureLatency || rule.Measure == scenario.MeasureService
}

// isFinal reports whether a threshold has failed for good as soon as it fails.
func isFinal(threshold scenario.Threshold) bool {
	// A scenario that has been loaded has no rule that does not parse.
	rule, _ := threshold.Parse()
	return rule.Irreversible() || threshold.Window != scenario.Span{}
}

// loosened returns a threshold that stops a trial once a window has so many times
// the share of slow or failed calls that the given one allows.
func (p *plan) loosened(threshold scenario.Threshold, times float64) (_ scenario.Threshold, possible bool) {
	rule, _ := threshold.Parse()
	name, limit, _ := strings.Cut(strings.ReplaceAll(threshold.Rule, "≤", "<="), "<")
	looser := scenario.Threshold{Window: p.span(p.window()), Stop: true}
	switch slow := (100 - rule.Percent) * times; {
	case rule.Irreversible():
	case rule.Measure.Timed() && slow < 90:
		// The statistic is the last part of the name that begins with a p.
		looser.Rule = fmt.Sprintf("%sp%d <%s", name[:strings.LastIndexAny(name, "pP")], int(100-max(slow, 1)), limit)
	case rule.Measure == scenario.MeasureErrorRate && rule.Limit*times < 0.9:
		looser.Rule = fmt.Sprintf("%s< %.3g%%", name, max(100*rule.Limit*times, 0.01))
	}
	return looser, looser.Rule != ""
}
