package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

const (
	// A search doubles its load, and backs off faster, since a step too low does no harm.
	stepUp   = 2
	stepDown = 4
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
}

func (p *plan) replay(rounds [][]series.Trial) *loadSearch {
	l := &loadSearch{plan: p}
	for _, trial := range slices.Concat(rounds...) {
		l.add(p.judge(trial))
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
	if load, more := l.next(); more && l.obstacle() == "" {
		return []*scenario.Scenario{p.trial(load, len(l.steps))}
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
	if _, more := l.next(); more && len(l.steps) >= mostTrials+4*l.confirm {
		return fmt.Sprintf("%d trials did not agree on a limit: lengthen duration, or quieten the machines", len(l.steps))
	}
	return ""
}

// shouldHold reports whether a load has held before, or is the lightest there is.
func (l *loadSearch) shouldHold(load float64) bool {
	return load <= l.least || slices.ContainsFunc(l.levels, func(r *level) bool { return r.load >= load && len(r.held) > 0 })
}

// next returns the load to try, unless the answer is confirmed.
func (l *loadSearch) next() (load float64, more bool) {
	if len(l.steps) == 0 {
		return l.first, true
	}
	if load, needed := l.loadToRepeat(); needed {
		return load, true
	}
	if load, open := l.newLoad(); open {
		return load, true
	}
	switch {
	case l.low != nil && len(l.low.held) < l.confirm:
		return l.low.load, true
	case l.high != nil && len(l.high.failed) < l.confirm:
		return l.high.load, true
	}
	return 0, false
}

// loadToRepeat returns a load to try before the search builds on its last step.
func (l *loadSearch) loadToRepeat() (float64, bool) {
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
	// One stall would send the whole bisection the wrong way, so the first
	// failure is repeated unless the target plainly fell behind.
	if h := l.high; h != nil && h == l.levels[len(l.levels)-1] && len(h.failed) < min(l.confirm, 2) && h.failed[0].keptUp() {
		return h.load, true
	}
	return 0, false
}

func (s *step) keptUp() bool { return s.Asked > 0 && s.TasksPerSecond > 0.9*s.Asked }

// newLoad steps up, steps down or bisects. It does not pass over the goal.
func (l *loadSearch) newLoad() (float64, bool) {
	from, to := 0.0, math.Inf(1)
	if l.low != nil {
		from = l.low.load
	}
	if l.high != nil {
		to = l.high.load
	}
	var load float64
	switch {
	case l.high == nil:
		load = from * stepUp
	case l.low == nil:
		load = to / stepDown
	case to-from > l.precision*from:
		load = math.Sqrt(from * to)
	}
	load = l.within(l.round(load))
	open := from < load && load < to
	if goal := l.within(l.goal); l.goal > 0 && from < goal && goal < to && (!open || l.high == nil && goal < load) {
		return goal, true
	}
	return load, open
}
