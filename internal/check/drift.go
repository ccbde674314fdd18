package check

import "github.com/leasesoak/leasesoak/fabric"

// drift adds the states that a task may reach with no recorded call on it.
func (c *Checker) drift(t *task, from *state, out *stateSet) {
	if from.finished() {
		return
	}
	a := &c.Ambient
	if a.Gap >= t.Seen {
		c.driftInGap(t, from, out)
	}
	if a.Blind.Until >= t.Seen {
		c.claimBlindly(t, *from, out)
	}
	switch s := *from; {
	case s.Phase == held:
		c.driftLease(t, from, out)
	case s.Phase == absent && t.Unborn:
		c.enter(t, &s, c.newborn())
		out.add(&s)
	}
}

func (c *Checker) driftInGap(t *task, from *state, out *stateSet) {
	if s := *from; s.Phase == absent {
		c.enter(t, &s, c.newborn())
		out.add(&s)
		return
	}
	for _, next := range [...]phase{open, held, completed, invalidated} {
		s := *from
		if c.enter(t, &s, next); next == held {
			s.Lease = anyLease
		}
		out.add(&s)
	}
}

func (c *Checker) claimBlindly(t *task, s state, out *stateSet) {
	blind, since := &c.Ambient.Blind, t.Seen
	if s.Phase == held {
		since = max(since, minus(s.Earliest, c.promised.Tolerance))
	}
	before := s
	if !c.vacate(t, &s, min(blind.Until, max(c.Now, blind.End))) {
		return
	}
	if before.Unnamed {
		// The new lease stands for the old one too, so a read needs no mark to have seen that.
		since, s.Last.Claimed = min(since, before.Since), before.Last.Claimed
	}
	s.Lease = Lease{Earliest: never, Latest: forever, Since: since, Blind: true, Unnamed: true}
	if blind.Before < t.Seen {
		s.Earliest = plus(blind.From, blind.Shortest)
	}
	if blind.Shortest > 0 {
		s.Latest = plus(blind.Until, blind.Longest)
	}
	out.add(&s)
}

func (c *Checker) driftLease(t *task, from *state, out *stateSet) {
	a := &c.Ambient
	if s := *from; a.Drop >= t.Seen || c.promised.DisconnectDrops && (s.Blind || a.Disconnected.of(s.Holder) >= max(s.Since, longAgo)) {
		c.enter(t, &s, open)
		out.add(&s)
	}
	for _, stall := range a.Stalls {
		switch s := *from; {
		case stall.End < t.Seen:
		case c.promised.OnRestart == fabric.RestartRefills:
			c.refill(t, &s, stall)
			out.add(&s)
		case stall.End > s.Latest && plus(s.Latest, c.grace) >= stall.Start:
			s.Latest = stall.End
			out.add(&s)
		}
	}
}

// refill starts a lease afresh at some time in a span. That can shorten it only
// where leases differ in length.
func (c *Checker) refill(t *task, s *state, during span) {
	c.markLease(t, s)
	blind := &c.Ambient.Blind
	longest := max(t.Longest, blind.Longest)
	if s.Unsized || s.Latest == forever {
		s.Earliest, longest = min(s.Earliest, during.Start), forever
	}
	if shortest := min(t.Shortest, blind.Shortest); shortest != longest {
		s.Earliest = min(s.Earliest, plus(during.Start, min(shortest, longest)))
	}
	s.Latest = max(s.Latest, plus(during.End, longest))
}
