// A task that was created with a delay, or that has failed, waits before it is
// due. Like a lease's deadline, that instant is unseen but has bounds.

package model

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Due bounds when a task that is not held became claimable, or will.
type Due struct {
	From time.Duration
	// By is Never unless the task has had to wait.
	By time.Duration
	// Timed is when a clock may have been read for it.
	Timed Span
}

var dueAlways = Due{Never, Never, Span{Never, Never}}

func (d Due) join(other Due) Due {
	return Due{min(d.From, other.From), max(d.By, other.By), Span{min(d.Timed.Start, other.Timed.Start), max(d.Timed.End, other.Timed.End)}}
}

// dueAfter bounds when a task is due that a call has created or given back.
func (m *Model) dueAfter(t *Task, k *Call) Due {
	least, most := m.waitAfter(k)
	timed := Span{t.BusySince, m.LastEffect(k)}
	switch {
	case k.Slot >= firstPooled && k.Op == fabric.OpCreate:
		// The calls of a pool may have asked for different delays.
		return m.dueUnknown()
	case most == 0:
		return Due{k.Start, Never, timed}
	}
	return Due{Plus(k.Start, least), Plus(timed.End, most), timed}
}

func (m *Model) waitAfter(k *Call) (least, most time.Duration) {
	switch {
	case k.Op == fabric.OpFail:
		return m.Promised.Backoff, m.Promised.LongestBackoff()
	case k.Options != nil:
		return k.Options.Delay, k.Options.Delay
	}
	return 0, 0
}

// dueUnknown is for a task that calls off the record may have left waiting.
func (m *Model) dueUnknown() Due {
	if m.Delays {
		return Due{Never, Forever, dueAlways.Timed}
	}
	return dueAlways
}

// Early reports whether a call that reads the clock by the given time cannot find the task due.
func (m *Model) Early(s *State, by time.Duration) bool {
	return Plus(Plus(by, m.Promised.Tolerance), m.earliness(s)) < s.Due.From
}

// earliness is by how much a clock that was off may cut a wait short. No task is due before the call that made it so.
func (m *Model) earliness(s *State) time.Duration {
	if s.Due.By == Never {
		return 0
	}
	return m.skewSince(s.Due.Timed.Start)
}

// withheldUntil is until when a claim by id may be refused to an open task. A
// fabric may move due tasks to its queue only now and then, and has offer_within to do so.
func (m *Model) withheldUntil(s *State) time.Duration {
	by := m.dueBy(s)
	if by == Never {
		return Never
	}
	return Plus(Plus(max(by, m.Around.FaultEnd), m.OfferLimit()), m.Promised.Tolerance)
}

// freeSince is the earliest that a claim can have found the task free.
func (m *Model) freeSince(s *State) time.Duration {
	if s.Status == held {
		return Minus(Minus(s.Earliest, m.Promised.Tolerance), m.skewSince(s.Timed))
	}
	return Minus(Minus(s.Due.From, m.Promised.Tolerance), m.earliness(s))
}

// DueBy returns the latest that the task may wait until, or Never if it does not wait.
func (t *Task) DueBy() time.Duration {
	by := Never
	for i := range t.States {
		if s := &t.States[i]; s.Status == open || s.Status == proposed {
			by = max(by, s.Due.By)
		}
	}
	return by
}

// DueFrom returns the earliest that the task is due, or Never if it may be other than open.
func (t *Task) DueFrom() time.Duration {
	from := Forever
	for i := range t.States {
		s := &t.States[i]
		if s.Status != open {
			return Never
		}
		from = min(from, s.Due.From)
	}
	return from
}
