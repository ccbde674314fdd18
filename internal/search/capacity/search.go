package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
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
	// mostTrials bounds the trials of a search, beside those that confirm its answer.
	mostTrials = 50
)

// level is the trials of one load. The load holds if most of them did.
type level struct {
	load         float64
	held, failed []step
}

// loadSearch is where a search stands.
type loadSearch struct {
	*plan
	steps []step
	// levels are in order of load.
	levels []*level
	// high is the lowest load that fails, and low the highest under it that
	// holds. Either may be nil.
	low, high *level
	flow      flow
	// guess is that of the latest ramp, and ramps is how many there have been.
	guess float64
	ramps int
}

func (p *plan) replay(rounds [][]series.Trial) *loadSearch {
	p = p.allowingForBackoff(slices.Concat(rounds...))
	l := &loadSearch{plan: p}
	var steps []step
	for _, trial := range slices.Concat(rounds...) {
		steps = append(steps, p.judge(trial))
	}
	l.flow = p.measureFlow(steps)
	for _, s := range steps {
		l.add(l.flow.review(s))
	}
	for _, r := range l.levels {
		if len(r.failed) > len(r.held) {
			l.high = r
			break
		}
		if len(r.held) > len(r.failed) {
			l.low = r
		}
	}
	return l
}

func (l *loadSearch) add(s step) {
	l.steps = append(l.steps, s)
	if s.Outcome == result.StepRamp {
		l.guess, l.ramps = s.guess, l.ramps+1
	}
	if s.Outcome != result.StepHeld && !s.overloaded() {
		return
	}
	index, known := slices.BinarySearchFunc(l.levels, s.Load, func(r *level, load float64) int { return cmp.Compare(r.load, load) })
	if !known {
		l.levels = slices.Insert(l.levels, index, &level{load: s.Load})
	}
	if r := l.levels[index]; s.overloaded() {
		r.failed = append(r.failed, s)
	} else {
		r.held = append(r.held, s)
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
	if l.next() != nil && len(l.steps) >= mostTrials+4*l.confirm {
		return fmt.Sprintf("%d trials did not agree on a limit: lengthen duration, or quieten the machines", len(l.steps))
	}
	return ""
}

// shouldHold reports whether a load has held before, or is the lightest there is.
func (l *loadSearch) shouldHold(load float64) bool {
	return load <= l.least || slices.ContainsFunc(l.levels, func(r *level) bool { return r.load >= load && len(r.held) > 0 })
}

// next returns the trial to run, unless the answer is confirmed.
func (l *loadSearch) next() *scenario.Scenario {
	if from, due := l.rampFrom(); due {
		if ramp := l.ramp(from, len(l.steps)); ramp != nil {
			return ramp
		}
	}
	load, length := l.nextLoad()
	if load == 0 {
		return nil
	}
	if l.failsInTime() {
		length = max(length, l.inFull())
	}
	return l.step(load, len(l.steps), length)
}

// rampFrom says whether to ramp: at first, and when the limit is clearly beyond the last ramp's guess.
func (l *loadSearch) rampFrom() (load float64, due bool) {
	switch {
	case len(l.steps) == 0:
		return l.first, true
	case l.high != nil || l.ramps >= mostRamps:
		return 0, false
	case l.last().Outcome == result.StepRamp:
		return l.last().Load, l.guess == 0
	case l.low == nil || l.last().Outcome != result.StepHeld:
		return 0, false
	}
	return l.low.load, l.low.load > max(l.guess, l.flow.limit())*guessError
}

// nextLoad returns a load and for how long to measure it, or zero.
func (l *loadSearch) nextLoad() (float64, time.Duration) {
	load, needed := l.loadToRepeat()
	if !needed {
		if load, needed = l.loadToSample(); needed {
			return load, l.briefly(load, longestSample)
		}
		load, needed = l.newLoad()
	}
	switch {
	case needed && !l.flow.known() && l.low != nil && l.high != nil && l.high.load < l.low.load*(1+2*defaultPrecision):
		// With no count of calls to go by, the last steps must tell a slight overload from chance themselves.
		return load, max(l.briefly(load, 0), longestStep)
	case needed:
		return load, l.briefly(load, longestStep)
	case l.needsOverload():
		load = l.within(l.round(l.high.load * (1 + l.precision)))
		return load, l.briefly(load, longestStep)
	case l.high != nil && !l.highIsConfirmed():
		return l.high.load, l.briefly(l.high.load, longestStep)
	case l.low != nil && !l.answerIsConfirmed():
		return l.answerLoad(), max(l.briefly(l.answerLoad(), longestStep), l.inFull())
	}
	return 0, 0
}

// failsInTime reports whether a load has failed in a full trial that held in a brief one.
func (l *loadSearch) failsInTime() bool {
	return slices.ContainsFunc(l.steps, func(failed step) bool {
		return failed.overloaded() && failed.planned() >= l.inFull() && slices.ContainsFunc(l.steps, func(held step) bool {
			return held.Outcome == result.StepHeld && held.Load >= failed.Load && held.planned() < l.inFull()
		})
	})
}

// needsOverload reports whether the high end rests on a ceiling that no step has reached.
func (l *loadSearch) needsOverload() bool {
	return l.high != nil && l.flow.rough && l.high.failed[0].Outcome == result.StepSaturated && l.high == l.levels[len(l.levels)-1] &&
		l.within(l.round(l.high.load*(1+l.precision))) > l.high.load
}

// highIsConfirmed also counts the failures just above. By default one is enough, if
// the calls that the target can answer account for it.
func (l *loadSearch) highIsConfirmed() bool {
	failures := 0
	for _, r := range l.levels {
		if r.load >= l.high.load && r.load <= l.high.load*(1+l.precision) {
			failures += len(r.failed)
		}
	}
	return failures >= l.confirm || l.base.Capacity.Confirm == 0 && l.flow.exceededBy(l.high.load)
}

// answerLoad lies a margin below the highest load that held, but not below a goal that held.
func (l *loadSearch) answerLoad() float64 {
	if l.high == nil {
		return l.low.load
	}
	margin := l.margin
	if !l.flow.known() {
		// Trials alone place the limit less surely than a count of calls does.
		margin *= 2
	}
	load := l.within(l.round(max(l.low.load*(1-margin), l.high.load/(1+l.precision))))
	if load*(1+l.precision) < l.high.load && !l.byRate {
		load++
	}
	if l.goal <= l.low.load {
		load = max(load, l.goal)
	}
	return min(load, l.low.load)
}

// answer returns the trials of the answer, or of the highest load that held until it has held too.
func (l *loadSearch) answer() *level {
	for _, r := range l.levels {
		if r.load == l.answerLoad() && len(r.held) > len(r.failed) {
			return r
		}
	}
	return l.low
}

// answerIsConfirmed also counts the trials that held just above the answer.
func (l *loadSearch) answerIsConfirmed() bool {
	answer, held := l.answer(), 0
	for _, r := range l.levels {
		if r.load >= answer.load && r.load <= l.low.load {
			held += len(r.held)
		}
	}
	isFull := func(s step) bool { return s.planned() >= l.inFull() }
	return answer.load == l.answerLoad() && held >= l.confirm && slices.ContainsFunc(answer.held, isFull)
}

// loadToSample returns a load well within the limit, if the calls of one are yet to be counted.
func (l *loadSearch) loadToSample() (float64, bool) {
	switch {
	case !l.flow.needsSample():
	case l.low != nil:
		load := l.within(l.round(l.low.load * sampleShare))
		return load, load < l.levels[0].load && l.levels[0].load > lightShare*l.low.load
	case len(l.levels) == 0:
		return l.within(l.round(l.guess * sampleShare)), l.guess > 0
	}
	return 0, false
}

// loadToRepeat returns a load to try before the search builds on its last step.
func (l *loadSearch) loadToRepeat() (float64, bool) {
	if len(l.steps) == 0 {
		return l.first, true
	}
	last := l.last()
	switch {
	case last.Outcome == result.StepVoid:
		return last.Load, true
	// A target that stopped answering may be overloaded or down. A lighter load tells which.
	case last.Outcome == result.StepSilent && l.low != nil:
		return min(l.low.load, last.Load), true
	case last.Outcome == result.StepSilent:
		return l.within(l.round(last.Load / stepDown)), true
	}
	for _, r := range l.levels {
		if r == l.high {
			break
		}
		if len(r.held) == len(r.failed) && (l.low == nil || r.load > l.low.load) {
			return r.load, true
		}
	}
	// One stall would send the whole search the wrong way.
	if l.high != nil && len(l.high.failed) < min(l.confirm, 2) && l.surprises(l.high) {
		return l.high.load, true
	}
	return 0, false
}

// surprises reports whether a load failed although a heavier one held or the target
// had calls to spare, or was the first to fail, unforetold and without falling behind.
func (l *loadSearch) surprises(r *level) bool {
	if r.failed[0].Outcome == result.StepThreshold && r.load < l.flow.limit() && l.limitedByCalls() {
		return true
	}
	if r != l.levels[len(l.levels)-1] {
		return slices.ContainsFunc(l.levels, func(other *level) bool { return other.load > r.load && len(other.held) > len(other.failed) })
	}
	s := r.failed[0]
	return (l.guess == 0 || r.load < l.guess/guessError) && s.Asked > 0 && s.TasksPerSecond > 0.9*s.Asked
}

// limitedByCalls reports whether no load has been confirmed to fail with calls to spare.
func (l *loadSearch) limitedByCalls() bool {
	return !slices.ContainsFunc(l.levels, func(r *level) bool { return r.load < l.flow.limit() && len(r.failed) > max(len(r.held), 1) })
}

// stride grows as the loads tried move away from the ramp's guess.
func (l *loadSearch) stride(from, longest float64) float64 {
	if l.guess == 0 {
		return longest
	}
	return min(max(from/l.guess, l.guess/from, firstStride, 1+l.width), longest)
}

// newLoad goes to either side of where the limit is expected, and otherwise steps
// up, steps down or bisects. It does not pass over the goal.
func (l *loadSearch) newLoad() (float64, bool) {
	from, to := 0.0, math.Inf(1)
	if l.low != nil {
		from = l.low.load
	}
	if l.high != nil {
		to = l.high.load
	}
	var load float64
	under := l.round(l.flow.limit() / (1 + l.width/3))
	switch {
	case to <= from*(1+l.width):
	case len(l.levels) == 0:
		load = cmp.Or(l.guess, l.last().Load)
	case from*(1+l.width/2) < under && under < to:
		load = under
	case under*(1-l.width) < from && from < under*(1+l.width*3/4):
		load = max(l.roundDown(from*(1+l.width)), l.above(from))
	case l.high == nil:
		load = max(from*l.stride(from, stepUp), l.above(from))
	case l.low == nil:
		load = min(to/l.stride(to, stepDown), 2*to-l.above(to))
	default:
		load = math.Sqrt(from * to)
	}
	if load > 0 {
		load = l.within(l.round(load))
	}
	open := from < load && load < to
	if goal := l.within(l.goal); l.goal > 0 && from < goal && goal < to && (!open || l.high == nil && goal < load) {
		return goal, true
	}
	return load, open
}
