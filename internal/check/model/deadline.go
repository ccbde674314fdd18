// A lease has one deadline, which no client sees. A call may find the lease live
// if it started before that deadline, plus the slack, and lapsed if it ended after
// it. So every answer narrows where the deadline can be.

package model

import "time"

// deadline bounds the deadline that a grant or a renewal sets. The fabric may
// read its clock at any instant of the call, whenever the call takes effect.
func (m *Model) deadline(k *Call) (earliest, latest time.Duration) {
	if k.Shortest <= 0 {
		return k.Start, Forever
	}
	return Plus(k.Start, k.Shortest), Plus(m.LastEffect(k), k.Lease)
}

// findLive reports whether a call that started then can find the lease live,
// and if so narrows the deadline.
func (m *Model) findLive(s *State, start time.Duration) bool {
	earliest := max(s.Earliest, Minus(start, m.Grace()))
	if until := m.liveUntil(s); until > Plus(s.Latest, m.Grace()) && start <= until {
		// By a clock that was off, the answer says little of the deadline.
		s.NeededSkew = s.NeededSkew || earliest > s.Latest
		return true
	}
	if earliest > s.Latest {
		return false
	}
	if m.skewSince(s.Timed) == 0 {
		s.Earliest = earliest
	}
	return true
}

// findLapsed reports whether a call that ended then can find the lease lapsed,
// and if so narrows the deadline.
func (m *Model) findLapsed(s *State, end time.Duration) bool {
	if m.surelyLive(s, end) {
		return false
	}
	s.UnknownLength = s.UnknownLength || s.Latest == Forever
	end = Plus(end, m.Promised.Tolerance)
	s.Latest, s.NeededSkew = min(s.Latest, Plus(end, m.skewSince(s.Timed))), s.NeededSkew || end < s.Earliest
	return true
}

func (m *Model) surelyLive(s *State, until time.Duration) bool {
	return Plus(Plus(until, m.Promised.Tolerance), m.skewSince(s.Timed)) < s.Earliest
}

// SurelyLapsed reports whether no call that started then can find the lease live.
func (m *Model) SurelyLapsed(s *State, start time.Duration) bool { return start > m.liveUntil(s) }
