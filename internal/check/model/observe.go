package model

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// observe reports whether a refusal or a read fits a state, and narrows the
// state's deadline by what it proves.
func (m *Model) observe(t *Task, s *State, k *Call) bool {
	switch k.Op.Role() {
	case fabric.RoleRead:
		return m.mayRead(t, s, k)
	case fabric.RoleGrant:
		return m.mayRefuseClaim(t, s, k)
	default:
		return m.mayRefuseHolder(s, k)
	}
}

func (m *Model) mayRefuseClaim(t *Task, s *State, k *Call) bool {
	switch {
	case s.Last.Busy >= k.Start:
		return true
	case s.Status == open:
		s.NeededSkew = s.NeededSkew || len(m.Around.Skews) > 0 && m.Unskewed(func() time.Duration { return m.withheldUntil(s) }) < k.Start
		return m.withheldUntil(s) >= k.Start
	}
	if s.Status != held || !m.onLastAttempt(t, s) {
		return s.Status != held || m.findLive(s, k.Start)
	}
	if live := *s; !m.findLive(&live, k.Start) {
		s.Spent.Most, s.Spent.Inferred = m.attempts(), true
	}
	return true
}

func (m *Model) mayRefuseHolder(s *State, k *Call) bool {
	return !surelyHolds(s, k) || m.findLapsed(s, k.End)
}

// surelyHolds reports whether the lease was the caller's throughout the call, unless it lapsed.
func surelyHolds(s *State, k *Call) bool { return mustHold(s, k) && s.Last.Open < k.Start }

// mayRead reports whether a read can have shown its status and holder.
func (m *Model) mayRead(t *Task, s *State, k *Call) bool {
	from := k.Start
	if m.Promised.StaleReads {
		from = LongAgo
	}
	if m.mayReadCopy(s, k.Status, from) {
		return true
	}
	switch k.Status {
	case absent:
		// A fabric may delete what is finished.
		return s.Status == absent || s.Status.Finished() || s.Last.Absent >= from || m.mayReadDead(t, s, k, from)
	case dead:
		return m.mayReadDead(t, s, k, from)
	case proposed:
		return s.Status == proposed || s.Last.Proposed >= from
	case open:
		// A fabric need not tell a dead task from an open one.
		return s.Status == open || s.Status == dead || s.Last.Open >= from || s.Status == held && m.findLapsed(s, k.End)
	case held:
		// Expiry may be lazy, so a lapsed lease may still show.
		return s.Last.Claimed >= from || s.Status == held && m.mayShowHolder(s, k.Holder)
	default:
		return s.Status == k.Status
	}
}

// mayReadDead also narrows a held task to its last attempt.
func (m *Model) mayReadDead(t *Task, s *State, k *Call, from time.Duration) bool {
	switch {
	case m.Promised.Attempts == 0:
		return false
	case s.Status.Finished():
		return s.Status == dead || s.Last.Dead >= from
	case s.Status != held || s.Last.Dead < from && (!m.onLastAttempt(t, s) || !m.findLapsed(s, k.End)):
		return false
	}
	s.Spent = Spent{Least: m.attempts(), Most: m.attempts()}
	return true
}

func (m *Model) mayShowHolder(s *State, shown history.AgentID) bool {
	switch {
	case shown == 0 || m.Promised.SharedHolders:
		return true
	case s.OfLostClaim:
		return m.lostClaimUntil(shown) >= s.Since
	}
	return s.Holder == 0 || s.Holder == shown
}
