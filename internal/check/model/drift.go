package model

import "github.com/leasesoak/leasesoak/fabric"

// drift adds the states that a task may reach with no recorded call on it.
func (m *Model) drift(t *Task, from *State, out *stateSet) {
	if s := *from; s.Status == dead && m.Around.GapEnd >= t.Seen {
		m.enter(t, &s, invalidated)
		out.add(&s)
	}
	if from.Status.Finished() {
		return
	}
	if m.Around.GapEnd >= t.Seen {
		m.driftInGap(t, from, out)
	}
	if m.Around.Lost.Until >= t.Seen {
		m.grantToLostClaim(t, *from, out)
	}
	switch s := *from; {
	case s.Status == held:
		m.driftLease(t, from, out)
	case s.Status == absent && t.CreateUnseen:
		m.createUnseen(t, s, out)
	}
}

func (m *Model) createUnseen(t *Task, s State, out *stateSet) {
	m.enter(t, &s, m.created())
	s.Due = m.dueUnknown()
	out.add(&s)
}

func (m *Model) driftInGap(t *Task, from *State, out *stateSet) {
	if from.Status == absent {
		m.createUnseen(t, *from, out)
		return
	}
	for _, next := range [...]fabric.Status{held, completed, invalidated} {
		s := *from
		if m.enter(t, &s, next); next == held {
			s.Lease = anyLease
			m.spendUnseen(&s)
		}
		out.add(&s)
	}
	s := *from
	s.Spent.Most = m.attempts()
	m.giveBack(t, s, m.dueUnknown(), out)
}

func (m *Model) grantToLostClaim(t *Task, s State, out *stateSet) {
	lost, since, before := &m.Around.Lost, t.Seen, s
	// The claim may have read a clock long before it landed.
	sent := lost.From
	if lost.Before >= t.Seen {
		sent = Never
	}
	s.Timed, s.Due.Timed.Start = min(s.Timed, sent), min(s.Due.Timed.Start, sent)
	if s.Status == held {
		since = max(since, m.freeSince(&s))
	}
	if m.mayDuplicate(&s) {
		since = t.Seen
		m.makeWayForCopy(t, &s)
	} else if !m.vacate(t, &s, min(lost.Until, m.Now)) {
		return
	}
	if before.OfLostClaim {
		// The new lease stands for the old one too, so a read needs no mark to have seen that.
		since, s.Last.Claimed = min(since, before.Since), before.Last.Claimed
	}
	s.Lease = Lease{Earliest: Never, Latest: Forever, Since: since, Timed: min(sent, t.BusySince), Unanswered: true, OfLostClaim: true}
	s.Spent.Lost = m.grantsSpend()
	if lost.Before < t.Seen {
		s.Earliest = Plus(lost.From, lost.Shortest)
	}
	if lost.Shortest > 0 {
		s.Latest = Plus(lost.Until, lost.Longest)
	}
	out.add(&s)
}

// driftLease adds the ways in which a fault or a disconnect may end or prolong a lease.
func (m *Model) driftLease(t *Task, from *State, out *stateSet) {
	a := &m.Around
	if s := *from; a.DropsUntil >= t.Seen || m.Promised.DisconnectDrops && (s.Unanswered || a.Disconnected.of(s.Holder) >= max(s.Since, LongAgo)) {
		due := dueAlways
		if len(a.Skews) > 0 {
			due.Timed = Span{s.Timed, m.Now}
		}
		m.giveBack(t, s, due, out)
	}
	for _, stall := range a.Stalls {
		switch s := *from; {
		case stall.End < t.Seen:
		case m.Promised.OnRestart == fabric.RestartRefills:
			m.refill(t, &s, stall)
			out.add(&s)
		case stall.End > s.Latest && m.liveUntil(&s) >= stall.Start:
			s.Latest = stall.End
			out.add(&s)
		}
	}
}

// refill starts a lease afresh at some time in a span. That can shorten it only
// where leases differ in length.
func (m *Model) refill(t *Task, s *State, during Span) {
	m.markLease(t, s)
	lost := &m.Around.Lost
	longest := max(t.Longest, lost.Longest)
	if s.UnknownLength || s.Latest == Forever {
		s.Earliest, longest = min(s.Earliest, during.Start), Forever
	}
	if shortest := min(t.Shortest, lost.Shortest); shortest != longest {
		s.Earliest = min(s.Earliest, Plus(during.Start, min(shortest, longest)))
	}
	s.Latest = max(s.Latest, Plus(during.End, longest))
}
