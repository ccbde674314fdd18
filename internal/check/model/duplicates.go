// Some fabrics may grant a task that is not free. Such a copy may take the place of
// the current lease, or leave the task as it was.

package model

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// mayDuplicate reports whether the guarantees let a claim be given a copy of the task.
func (m *Model) mayDuplicate(s *State) bool {
	switch m.Promised.Duplicates {
	case fabric.DuplicatesAllowed:
		return s.Delivered
	case fabric.DuplicatesAfterFault:
		return s.Status == completed && m.Around.FaultEnd >= max(s.Due.From, LongAgo)
	default:
		return false
	}
}

// mayReadCopy reports whether duplication explains a read that started at from: the
// task was finished until a copy took its place, or it is finished and a copy is about.
func (m *Model) mayReadCopy(s *State, shown fabric.Status, from time.Duration) bool {
	switch {
	case m.Promised.Duplicates == fabric.DuplicatesNever:
		return false
	case shown.Finished():
		return s.Last.Dead >= from && (shown != dead || m.Promised.Attempts > 0)
	}
	return (shown == open || shown == held) && s.Status.Finished() && m.mayDuplicate(s)
}

// actOnUndone applies a holder's call to a task whose complete a fault may have
// undone, which leaves its lease as it was.
func (m *Model) actOnUndone(t *Task, s State, k *Call, out *stateSet) {
	m.makeWayForCopy(t, &s)
	s.Lease = anyLease
	s.Excused |= uint8(k.bit())
	s.Stale |= uint8(k.bit())
	m.act(t, &s, k, out)
}

// duplicate adds the states that follow from a claim's being given a copy.
func (m *Model) duplicate(t *Task, s State, k *Call, out *stateSet) {
	s.Excused |= uint8(k.bit())
	out.add(&s)
	m.makeWayForCopy(t, &s)
	m.lease(t, &s, k, Never, out)
}

// makeWayForCopy is vacate for a copy, which may or may not spend an attempt.
func (m *Model) makeWayForCopy(t *Task, s *State) {
	if s.Status.Finished() {
		s.Last = marksAt(t.LastStart)
	}
	m.enter(t, s, held)
	if s.Last.Open, s.Spent.Least, s.Spent.Inferred = t.LastStart, 0, false; m.grantsSpend() {
		s.Spent.Most = min(s.Spent.Most+1, m.attempts())
	}
}
