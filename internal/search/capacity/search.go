package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

const (
	// A search at most doubles its load, and backs off faster, since a step too low does no harm.
	stepUp   = 2
	stepDown = 4
	// firstStride is how far it moves from a guess at first.
	firstStride = 1.08
)

// loadSearch is where a search stands.
type loadSearch struct {
	*plan
	steps []step
	// levels are in order of load.
	levels []*level
	// high is the lowest load that counts as too much, and low the highest under it that
	// held. Either may be nil.
	low, high *level
	// keptRules are the full steps that held by their own rules, in order of load. One above a
	// load that counts as too much is left out, unless that failed by chance.
	keptRules []step
	calls     callFlow
	// limit is the estimate to go by. Expected is the same, or one that a failure has refuted.
	limit, expected estimate
	// lowest is the load of the lowest estimate, refuted or not.
	lowest float64
	// guess is that of the latest ramp, and ramps is how many there have been.
	guess float64
	ramps int
	// rampedGently says that one of them was gentle.
	rampedGently bool
}

func (p *plan) replay(rounds [][]series.Trial) *loadSearch {
	trials := slices.Concat(rounds...)
	p = new(*p)
	settled := 0
	for _, trial := range trials {
		p.granted = cmp.Or(grantedIn(trial), p.granted)
		if found := trial.Result; found.Settling != nil && !found.Settling.OutOfTime {
			// An overloaded ramp may have had no time left for it.
			settled++
			p.staged = p.staged || settled > 1 || len(found.Untested()) == 0
		}
	}
	l := &loadSearch{plan: p.allowingForBackoff(trials)}
	var steps []step
	for _, trial := range trials {
		s := l.judge(trial)
		if steps = append(steps, s); s.Outcome == result.StepRamp {
			l.guess, l.ramps = s.guess, l.ramps+1
			l.rampedGently = l.rampedGently || strings.HasPrefix(trial.Scenario.Name, gentle.name)
		}
	}
	l.weigh(steps)
	if l.high == nil && l.heaviestHeld() < l.most && (l.rampedGently && l.limit.load > 0 || l.low != nil && !l.hasTimeFor(longestStep, l.inFull())) {
		l.endAtRamp()
	}
	return l
}

// endAtRamp makes the load at which a ramp gave way the high end, until a step has failed.
func (l *loadSearch) endAtRamp() {
	for _, s := range slices.Backward(l.steps) {
		if s.rampAgain == s.Load {
			// Nothing gave way in this one, so an earlier one's end is no limit.
			return
		}
		// One that ended under the estimate met a slow spell.
		if above := max(l.heaviestHeld(), l.limit.load, l.least); s.guess > 0 && s.Load > above {
			// The ramp went on rising while it was being stopped.
			if s.applied > above*(1+l.precision) {
				s.Load = s.applied
				s.Agents, _ = l.scaled(s.Load)
			}
			s.Detail, s.P99 = "a ramp gave way: "+s.gaveWay, worstP99(s.trial.Result)
			s.blame()
			l.high = &level{load: s.Load, failed: []step{s}}
			l.levels = append(l.levels, l.high)
			return
		}
	}
}

// Next returns one trial, since two at once would share the target.
func (p *plan) Next(rounds [][]series.Trial) []*scenario.Scenario {
	l := p.replay(rounds)
	if next := l.next(); next != nil && l.obstacle() == "" {
		return []*scenario.Scenario{next}
	}
	return nil
}

func (l *loadSearch) last() step { return l.steps[len(l.steps)-1] }

// obstacle says why the search cannot go on, or is empty.
func (l *loadSearch) obstacle() string {
	if len(l.steps) == 0 {
		return ""
	}
	lost := func(s step) bool { return s.Outcome == result.StepVoid || s.Outcome == result.StepSilent }
	last := l.last()
	again := len(l.steps) > 1 && lost(last) && lost(l.steps[len(l.steps)-2])
	switch {
	case last.Outcome == result.StepViolated:
		return last.Detail
	case len(l.steps) == 1 && last.trial.Result.Calls == 0:
		return last.Detail
	case again && (last.trial.Result.Calls == 0 || last.Outcome == result.StepSilent && l.shouldHold(last.Load)):
		return fmt.Sprintf("the target is down, not overloaded: at %s, %s", l.words(last.Load), last.Detail)
	case again && last.Outcome == result.StepVoid:
		return fmt.Sprintf("two trials in a row could not be carried out: at %s, %s", l.words(last.Load), last.Detail)
	}
	if len(l.steps) >= mostTrials+4*l.confirm && l.next() != nil {
		return fmt.Sprintf("%d trials did not agree on a limit: lengthen duration, or quieten the machines", len(l.steps))
	}
	return ""
}

// shouldHold reports whether a load has held before, or is the lightest there is.
func (l *loadSearch) shouldHold(load float64) bool {
	return load <= max(l.least, l.heaviestHeld())
}

// next returns the trial to run, unless the answer is confirmed.
func (l *loadSearch) next() *scenario.Scenario {
	var ramp *scenario.Scenario
	if from, due := l.rampFrom(); due {
		ramp = l.ramp(from, steep, len(l.steps))
	} else if l.needsGentleRamp() {
		if ramp = l.ramp(l.within(l.round(gentleStart*l.limit.load)), gentle, len(l.steps)); ramp != nil {
			ramp.Thresholds = append(ramp.Thresholds, l.callsSign(l.window())...)
		}
	}
	if ramp != nil {
		return ramp
	}
	load, length := l.nextLoad()
	if load == 0 {
		return nil
	}
	return l.stepWithSigns(load, length)
}

func (l *loadSearch) stepWithSigns(load float64, length time.Duration) *scenario.Scenario {
	step := l.step(load, len(l.steps), length)
	step.Thresholds = append(step.Thresholds, l.queueSigns(length)...)
	return step
}

// rampFrom says whether to ramp: at first, and when the limit is clearly beyond the last ramp's guess.
func (l *loadSearch) rampFrom() (load float64, due bool) {
	switch {
	case len(l.steps) == 0:
		return l.first, true
	case l.high != nil || l.ramps >= mostRamps:
		return 0, false
	case l.last().Outcome == result.StepRamp:
		return l.last().rampAgain, l.guess == 0
	case l.low == nil || l.last().Outcome != result.StepHeld:
		return 0, false
	}
	full := l.inFull()
	return l.low.load, l.low.load > max(l.guess, l.lowest)*guessError && l.hasTimeFor(full, full, full)
}

// needsGentleRamp reports whether a ceiling rests on a steep ramp alone, and no threshold is about to bind first.
func (l *loadSearch) needsGentleRamp() bool {
	if l.limit.load == 0 || l.limit.isCrossing() || l.high != nil || l.rampedGently || l.ramps >= mostRamps || l.loadToSample() > 0 {
		return false
	}
	nearThreshold := func(s step) bool {
		if s.Outcome == result.StepRamp {
			// A target that sheds calls begins to do so under its ceiling.
			return slices.ContainsFunc(s.failedRules(), func(rule scenario.Rule) bool { return rule.Measure == scenario.MeasureErrorRate })
		}
		return s.Outcome != result.StepHeld || l.thresholdUse(&s).share > 1.0/nearFactor
	}
	return !slices.ContainsFunc(l.steps, nearThreshold) && l.heaviestHeld() < gentleStart*l.limit.load &&
		l.hasTimeFor(2*gentle.steps*l.briefly(l.limit.load, 0), l.inFull())
}
