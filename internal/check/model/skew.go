// A fabric that times its leases and waits by a wall clock keeps them only as well as
// that clock. While one is off, a deadline may have been set by it, be read by it, or
// both. So whatever was timed before the clock was right again may end early or late,
// by as much as the clock was off. What is timed later is held to the usual bounds.

package model

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// Skew is a span in which some wall clock was off by up to By, which is negative if it was behind.
type Skew struct {
	Span
	By time.Duration
}

// maxSkews is how many are told apart. The oldest two then count as one.
const maxSkews = 16

// NoteSkew takes a clock event at its start. It explains nothing of a fabric that keeps time by a monotonic clock.
func (m *Model) NoteSkew(r *history.Record) {
	if m.Promised.MonotonicClock || r.By == 0 {
		return
	}
	skews := m.Around.Skews
	for i := range skews {
		// A long one comes in slices.
		if known := &skews[i]; known.By == r.By && r.Start <= known.End {
			known.End = max(known.End, r.End)
			return
		}
	}
	skews = append(skews, Skew{Span{r.Start, r.End}, r.By})
	for first := 0; len(skews) > maxSkews; first++ {
		old := skews[first]
		if i := slices.IndexFunc(skews[first+1:], func(s Skew) bool { return s.By > 0 == (old.By > 0) }); i >= 0 {
			next := &skews[first+1+i]
			next.Start, next.End = min(old.Start, next.Start), max(old.End, next.End)
			if old.By.Abs() > next.By.Abs() {
				next.By = old.By
			}
			skews = slices.Delete(skews, first, first+1)
		}
	}
	m.Around.Skews = skews
}

// skewSince returns how far apart two readings of the clocks, from a time on, can be out.
func (m *Model) skewSince(at time.Duration) time.Duration {
	var ahead, behind time.Duration
	for _, skew := range m.Around.Skews {
		if skew.End >= at {
			ahead, behind = max(ahead, skew.By), max(behind, -skew.By)
		}
	}
	return ahead + behind
}

// SkewedBetween reports whether a clock was off at some time in a span.
func (m *Model) SkewedBetween(from, to time.Duration) bool {
	return slices.ContainsFunc(m.Around.Skews, func(skew Skew) bool { return skew.End >= from && skew.Start <= to })
}

// delayed returns how late a time that was set at or after timed may seem to come. Swept
// says that a timer must notice it, which may have been wound while the clock was ahead.
func (m *Model) delayed(at, timed time.Duration, swept bool) time.Duration {
	if len(m.Around.Skews) == 0 || at == Never {
		return at
	}
	var ahead, behind time.Duration
	behindUntil := Never
	for _, skew := range m.Around.Skews {
		switch {
		case skew.By < 0 && skew.End >= timed:
			behind, behindUntil = max(behind, -skew.By), max(behindUntil, skew.End)
		case skew.By > 0 && (skew.End >= timed || swept && Plus(skew.End, skew.By) >= timed):
			ahead = max(ahead, skew.By)
		}
	}
	// A clock that is behind delays nothing past its being set right.
	at = Plus(at, ahead)
	return max(at, min(Plus(at, behind), behindUntil))
}

// liveUntil is the latest start of a call that can find the lease live.
func (m *Model) liveUntil(s *State) time.Duration {
	if len(m.Around.Skews) == 0 {
		return Plus(s.Latest, m.Grace())
	}
	return Plus(m.delayed(s.Latest, s.Timed, m.Promised.ExpirySlack > 0), m.Grace())
}

// dueBy is the latest that a task which is not held may wait until, or Never. Even one
// with no delay may have been stamped with a time that has yet to come.
func (m *Model) dueBy(s *State) time.Duration {
	if s.Due.By != Never {
		return m.delayed(s.Due.By, s.Due.Timed.Start, true)
	}
	if late := m.delayed(s.Due.Timed.End, s.Due.Timed.Start, false); late > s.Due.Timed.End {
		return late
	}
	return Never
}

// DelayedUntil returns how long a clock that was off may keep the task from claimers, or Never.
func (m *Model) DelayedUntil(t *Task) time.Duration {
	until := Never
	for i := 0; len(m.Around.Skews) > 0 && i < len(t.States); i++ {
		switch s := &t.States[i]; {
		case s.Status == held && m.liveUntil(s) > Plus(s.Latest, m.Grace()):
			until = max(until, m.liveUntil(s))
		case s.Status == open && m.dueBy(s) > s.Due.By:
			until = max(until, m.dueBy(s))
		}
	}
	return until
}

// SkewEnd returns when the last clock was set right, or Never.
func (m *Model) SkewEnd() time.Duration {
	end := Never
	for _, skew := range m.Around.Skews {
		end = max(end, skew.End)
	}
	return end
}

// Unskewed returns a time as it would be had every clock been right.
func (m *Model) Unskewed(compute func() time.Duration) time.Duration {
	skews := m.Around.Skews
	m.Around.Skews = nil
	defer func() { m.Around.Skews = skews }()
	return compute()
}

// SettleSkew reports whether the task's answers fit, in every possible order, only
// because a clock was off. It reports each such answer once.
func (t *Task) SettleSkew() bool {
	if len(t.States) == 0 || slices.ContainsFunc(t.States, func(s State) bool { return !s.NeededSkew }) {
		return false
	}
	for i := range t.States {
		t.States[i].NeededSkew = false
	}
	return true
}
