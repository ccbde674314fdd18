package model

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// succeed adds to out the states that a call leads to, if it can succeed in from.
func (m *Model) succeed(t *Task, from *State, k *Call, out *stateSet) {
	s := *from
	s.Done |= k.bit()
	m.apply(t, &s, k, out)
}

// apply is succeed for a state that it may use up.
func (m *Model) apply(t *Task, s *State, k *Call, out *stateSet) {
	switch k.Op.Role() {
	case fabric.RoleCreate, fabric.RoleAdmit:
		m.introduce(t, s, k, out)
	case fabric.RoleGrant:
		m.grant(t, s, k, out)
	case fabric.RoleHolder:
		m.actAsHolder(t, s, k, out)
	case fabric.RoleAnyone:
		m.actAsAnyone(t, s, k, out)
	case fabric.RoleRead:
	}
}

// introduce applies a create or an admit. Either may be a repeat, which changes nothing.
func (m *Model) introduce(t *Task, s *State, k *Call, out *stateSet) {
	switch {
	case k.Op.Role() == fabric.RoleCreate && s.Status == absent:
		m.enter(t, s, m.created())
		s.Due = m.dueAfter(t, k)
	case s.Status == absent:
		return
	case k.Op.Role() == fabric.RoleAdmit && s.Status == proposed:
		due := s.Due
		m.enter(t, s, open)
		s.Due = due
	}
	out.add(s)
}

// created is the status of a new task.
func (m *Model) created() fabric.Status {
	if m.Promised.Admission {
		return proposed
	}
	return open
}

func (m *Model) grant(t *Task, s *State, k *Call, out *stateSet) {
	if m.mayDuplicate(s) {
		m.duplicate(t, *s, k, out)
	}
	if free := m.freeSince(s); m.vacate(t, s, m.decidedBy(k)) {
		m.spendOnGrant(s)
		m.lease(t, s, k, free, out)
	}
}

// lease gives a claim the task, which was free from the given time at the earliest.
func (m *Model) lease(t *Task, s *State, k *Call, free time.Duration, out *stateSet) {
	s.Holder, s.Since, s.Timed = k.Agent, k.Start, t.BusySince
	s.Earliest, s.Latest = m.deadline(k)
	if k.Options != nil && k.Options.Wait > 0 && !k.Optional() {
		// The time that a claim spent waiting is no part of its lease.
		s.Earliest = max(s.Earliest, Plus(free, k.Shortest))
	}
	switch {
	case k.Outcome != fabric.OK:
		s.Unanswered = k.Agent != 0
	case k.HasToken:
		s.Token, s.HasToken = k.Token, true
		// An optional call may have taken effect once already. A token that fails to
		// rise does not rule the state out, or the blame would fall on another rule.
		if !k.Optional() && !m.Promised.OpaqueTokens {
			s.TokenFell, s.NextToken = s.TokenFell || s.Token < s.NextToken, s.Token+1
		}
	}
	out.add(s)
}

// vacate makes way for a new lease, if the task can be free to a claim that
// reads the clock by the given time.
func (m *Model) vacate(t *Task, s *State, by time.Duration) bool {
	if m.MustBeSpent(s) || (s.Status != open || m.Early(s, by)) && (s.Status != held || !m.findLapsed(s, by)) {
		return false
	}
	s.NeededSkew = s.NeededSkew || s.Status == open && Plus(by, m.Promised.Tolerance) < s.Due.From
	// Since it can be granted, it was not dead.
	spent := s.Spent
	s.Spent = Spent{}
	if m.enter(t, s, held); m.Promised.Duplicates == fabric.DuplicatesNever {
		s.Last.Dead = Never
	}
	s.Spent, s.Last.Open = spent, t.LastStart
	return true
}

func (m *Model) actAsAnyone(t *Task, s *State, k *Call, out *stateSet) {
	switch {
	case s.Status == absent:
	case !s.Status.Finished(), s.Status == dead:
		// A fabric may keep a dead task as an open one that it no longer offers.
		m.enter(t, s, k.Op.Leaves())
		out.add(s)
	case m.Promised.StaleAccepted:
		out.add(s)
	}
}

func (m *Model) actAsHolder(t *Task, s *State, k *Call, out *stateSet) {
	undone := m.Promised.Duplicates == fabric.DuplicatesAfterFault && !k.Optional() && m.mayDuplicate(s)
	if !m.Promised.StaleAccepted && !undone {
		m.actAsPresentHolder(t, s, k, out)
		return
	}
	present := *s
	if m.actAsPresentHolder(t, &present, k, out); m.Promised.StaleAccepted {
		m.actAsPastHolder(t, *s, k, out)
	}
	if undone {
		m.actOnUndone(t, *s, k, out)
	}
}

func (m *Model) actAsPresentHolder(t *Task, s *State, k *Call, out *stateSet) {
	if !m.mayHold(s, k) {
		return
	}
	ofLostClaim := s.OfLostClaim
	if !m.Promised.SharedHolders {
		identify(s, k)
	} else if !m.mayOwn(s, k) {
		s.Excused |= uint8(k.bit())
		s.Stale |= uint8(k.bit())
	}
	live := m.findLive(s, k.Start)
	if !live {
		s.Excused |= uint8(k.bit())
	} else if ofLostClaim && !m.Promised.LateAccepted {
		s.UsedLostClaim |= uint8(k.bit())
	}
	if live || m.Promised.LateAccepted {
		m.act(t, s, k, out)
	}
}

// mayHold reports whether the fabric can take the caller for the holder.
func (m *Model) mayHold(s *State, k *Call) bool {
	return m.mayOwn(s, k) || m.Promised.SharedHolders && s.Status == held && (!s.HasToken || !k.HasToken)
}

// mayOwn reports whether the caller can be the one whose lease this is.
func (m *Model) mayOwn(s *State, k *Call) bool {
	switch {
	case s.Status != held:
		return false
	case s.HasToken && k.HasToken:
		return s.Token == k.Token
	case s.Unanswered && k.HasToken && k.Token < s.NextToken:
		return false
	case s.Unanswered && s.Holder == 0:
		return m.lostClaimUntil(k.Agent) >= s.Since
	}
	return s.Holder == 0 || k.Agent == 0 || s.Holder == k.Agent
}

// mustHold reports whether the fabric has to take the caller for the holder. It
// may go by the name, the token or both, so all that is given must match.
func mustHold(s *State, k *Call) bool {
	return s.Status == held && s.Holder != 0 && s.Holder == k.Agent && (!k.HasToken || s.HasToken && s.Token == k.Token)
}

// identify narrows a lease by the caller's being its holder.
func identify(s *State, k *Call) {
	switch {
	case k.Agent == 0:
		return
	case s.HasToken:
		if s.Holder != k.Agent {
			// The token was handed on, and the fabric may name either agent.
			s.Holder = 0
		}
		return
	case s.Unanswered:
		// The claim may have been sent long before it landed.
		s.Since = Never
	}
	s.Holder, s.Unanswered, s.OfLostClaim = k.Agent, false, false
	if k.HasToken {
		s.Token, s.HasToken = k.Token, true
	}
}

func renews(k *Call) bool { return k.Op.Role() == fabric.RoleHolder && k.Op.Leaves() == held }

// act does to a task what a holder's call does.
func (m *Model) act(t *Task, s *State, k *Call, out *stateSet) {
	switch k.Op.Leaves() {
	case open:
		if k.Op == fabric.OpFail {
			m.spendOnFail(s)
		}
		m.giveBack(t, *s, m.dueAfter(t, k), out)
		return
	case held:
		m.markLease(t, s)
		earliest, latest := m.deadline(k)
		if m.Promised.RenewalExtends {
			earliest, latest = max(earliest, s.Earliest), max(latest, s.Latest)
			s.Timed = min(s.Timed, t.BusySince)
		} else {
			s.Timed = t.BusySince
		}
		s.Earliest, s.Latest, s.OfLostClaim = earliest, latest, false
	default:
		m.enter(t, s, k.Op.Leaves())
		s.Due.From = k.Start
	}
	out.add(s)
}

// actAsPastHolder applies a call that only stale_holder: accepted lets through.
// It may do nothing, act on the current lease, or take that lease over.
func (m *Model) actAsPastHolder(t *Task, s State, k *Call, out *stateSet) {
	if s.Status == absent || s.Status == proposed || !m.mayBePastHolder(t, &s, k) {
		return
	}
	s.Excused |= uint8(k.bit())
	s.Stale |= uint8(k.bit())
	out.add(&s)
	if s.Status.Finished() {
		return
	}
	if acted := s; s.Status == held || !renews(k) {
		m.act(t, &acted, k, out)
	}
	if renews(k) {
		m.enter(t, &s, held)
		if m.Promised.AttemptsCount == fabric.CountMixed {
			// Like a grant, it starts a lease that may spend an attempt.
			m.spendOnGrant(&s)
		}
		// Nobody is owed a lease that was got this way, so it names no holder.
		s.Since, s.Timed, s.Last.Open = k.Start, t.BusySince, t.LastStart
		s.Earliest, s.Latest = m.deadline(k)
		out.add(&s)
	}
}

// mayBePastHolder reports whether the call can be about a lease that is over.
func (m *Model) mayBePastHolder(t *Task, s *State, k *Call) bool {
	leases := 0
	for _, past := range t.Claimants {
		if past.Agent == k.Agent || past.HasToken && k.HasToken && past.Token == k.Token {
			leases++
		}
	}
	unlisted := t.AnyClaimant || m.Promised.SharedHolders || k.Agent == 0 || m.lostClaimUntil(k.Agent) >= t.First
	if !mustHold(s, k) {
		return leases > 0 || unlisted
	}
	return !k.HasToken && (leases > 1 || unlisted) || m.findLapsed(s, m.decidedBy(k))
}

// enter moves a state to another status or lease, and marks the one it leaves.
// The mark is the start of the task's newest call: that call and all others in
// flight may have seen the old state, and no later one can.
func (m *Model) enter(t *Task, s *State, next fabric.Status) {
	at := t.LastStart
	switch s.Status {
	case absent:
		s.Last.Absent, s.Last.Busy = at, at
	case proposed:
		s.Last.Proposed, s.Last.Busy = at, at
	case open:
		s.Last.Open, s.Last.Busy = at, max(s.Last.Busy, min(at, m.withheldUntil(s)))
	case held:
		m.markLease(t, s)
		s.Last.Claimed = at
	case dead:
		s.Last.Dead, s.Last.Open = at, at
	case completed, invalidated:
	}
	s.Status, s.Lease, s.Due = next, Lease{}, dueAlways
	s.Delivered = s.Delivered || next == held && m.Promised.Duplicates == fabric.DuplicatesAllowed
}

// markLease marks how a deadline that is being replaced may have looked.
func (m *Model) markLease(t *Task, s *State) {
	s.Last.Busy = max(s.Last.Busy, min(t.LastStart, m.liveUntil(s)))
	if m.Promised.StaleReads && m.onLastAttempt(t, s) && !m.surelyLive(s, m.Now) {
		// A read that lags may show this to a call that has yet to start.
		s.Last.Dead = t.LastStart
	}
	if m.surelyLive(s, t.ObservedUntil) {
		return
	}
	if s.Last.Open = t.LastStart; m.onLastAttempt(t, s) {
		s.Last.Dead, s.Last.Busy = t.LastStart, t.LastStart
	}
}
