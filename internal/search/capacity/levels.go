package capacity

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
)

// level is the trials of one load.
type level struct {
	load         float64
	held, failed []step
}

// isRamp reports whether a ramp stands in for a step that failed.
func (r *level) isRamp() bool { return r.failed[0].guess > 0 }

func held(r *level) []step   { return r.held }
func failed(r *level) []step { return r.failed }

// sort puts the steps into levels, and draws the line between low and high where the
// fewest trials are on its wrong side, a full one counting twice. Of two such places it takes the lower.
func (l *loadSearch) sort(steps []step) {
	l.steps, l.levels, l.low, l.high = steps, nil, nil, nil
	for _, s := range steps {
		l.add(s)
	}
	line, lead, bestLead, failedInFull := 0, 0, 0, false
	for i, r := range l.levels {
		failedInFull = failedInFull || slices.ContainsFunc(r.failed, l.isFull)
		for _, s := range r.failed {
			lead -= l.votes(s)
		}
		for _, s := range r.held {
			// No number of brief trials can show that a load holds for long.
			if !failedInFull || l.isFull(s) {
				lead += l.votes(s)
			}
		}
		if lead > bestLead {
			line, bestLead, l.low = i+1, lead, r
			failedInFull = false
		}
	}
	if index := slices.IndexFunc(l.levels[line:], func(r *level) bool { return len(r.failed) > 0 }); index >= 0 {
		l.high = l.levels[line+index]
	}
}

func (l *loadSearch) votes(s step) int {
	if l.isFull(s) {
		return 2
	}
	return 1
}

func (l *loadSearch) add(s step) {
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

// count returns how many trials held, or failed, from one load to another.
func (l *loadSearch) count(from, to float64, kind func(*level) []step) (trials int) {
	for _, r := range l.levels {
		if from <= r.load && r.load <= to {
			trials += len(kind(r))
		}
	}
	return trials
}

// tried returns how many trials held or failed, from one load to another.
func (l *loadSearch) tried(from, to float64) int {
	return l.count(from, to, held) + l.count(from, to, failed)
}

// isFull reports whether a step was to be measured for as long as the answer must hold.
// A length in leases may be a nanosecond short.
func (l *loadSearch) isFull(s step) bool { return s.planned()+time.Microsecond >= l.inFull() }

// heldInFull returns the full steps that held, in order of load.
func (l *loadSearch) heldInFull() (steps []step) {
	for _, r := range l.levels {
		steps = append(steps, r.held...)
	}
	return slices.DeleteFunc(steps, func(s step) bool { return !l.isFull(s) })
}

// heaviestHeld returns the heaviest load that held in any trial, or zero.
func (l *loadSearch) heaviestHeld() float64 {
	for _, r := range slices.Backward(l.levels) {
		if len(r.held) > 0 {
			return r.load
		}
	}
	return 0
}
