package model

import (
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// observe reports whether a refusal or a read fits a state, and narrows the
// state's deadline by what it proves.
func (m *Model) observe(s *State, k *Call) bool {
	switch k.Op.Role() {
	case fabric.RoleRead:
		return m.mayRead(s, k)
	case fabric.RoleGrant:
		return m.mayRefuseClaim(s, k)
	default:
		return m.mayRefuseHolder(s, k)
	}
}

func (m *Model) mayRefuseClaim(s *State, k *Call) bool {
	return s.Last.Busy >= k.Start || s.Status != open && (s.Status != held || m.findLive(s, k.Start))
}

func (m *Model) mayRefuseHolder(s *State, k *Call) bool {
	return !mustHold(s, k) || s.Last.Open >= k.Start || m.findLapsed(s, k.End)
}

// mayRead reports whether a read can have shown its status and holder.
func (m *Model) mayRead(s *State, k *Call) bool {
	from := k.Start
	if m.Promised.StaleReads {
		from = LongAgo
	}
	switch k.Status {
	case absent:
		// A fabric may delete what is finished.
		return s.Status == absent || s.Status.Finished() || s.Last.Absent >= from
	case proposed:
		return s.Status == proposed || s.Last.Proposed >= from
	case open:
		return s.Status == open || s.Last.Open >= from || s.Status == held && m.findLapsed(s, k.End)
	case held:
		// Expiry may be lazy, so a lapsed lease may still show.
		return s.Last.Claimed >= from || s.Status == held && m.mayShowHolder(s, k.Holder)
	default:
		return s.Status == k.Status
	}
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
