package check

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

type phase uint8

const (
	absent phase = iota
	proposed
	open
	// held includes a lease that has lapsed, until another takes its place.
	held
	completed
	invalidated
)

// phases is a set of phases.
type phases uint8

const finishedPhases = phases(1<<completed | 1<<invalidated)

func (p phases) has(one phase) bool      { return p&(1<<one) != 0 }
func (p phases) only(one phase) bool     { return p == 1<<one }
func (p phases) allFinished() bool       { return p != 0 && p&^finishedPhases == 0 }
func (p phases) mayBeFinished() bool     { return p&finishedPhases != 0 }
func (p phases) mayBeGone() bool         { return p.has(absent) || p.mayBeFinished() }
func (s *state) finished() bool          { return s.Phase >= completed }
func (s *state) applied(bit uint16) bool { return s.Done&bit != 0 }

// state is one way that a task may stand in a correct fabric.
type state struct {
	Lease
	Last marks
	// NextToken is the least token that the next grant may carry.
	NextToken uint64
	// Done has a bit for each call in a slot that has taken effect.
	Done uint16
	// Excused has a bit for each required call that only a weak guarantee let
	// through, and Stale for those of them that came from a past holder.
	Excused, Stale uint8
	Phase          phase
	// Fell says that a token failed to rise on the way here.
	Fell bool
}

// Lease is the part of a state that is zero unless the task is held. It is
// exported only because a checkpoint would skip it otherwise.
type Lease struct {
	// Earliest and Latest bound the one unseen deadline.
	Earliest, Latest time.Duration
	// Since is the earliest that the lease may have been granted.
	Since time.Duration
	// Holder is zero where it may be anyone.
	Holder   history.AgentID
	Token    uint64
	HasToken bool
	// Blind says that the answer to the claim was lost. With no Holder, the
	// claim was one that named no task.
	Blind bool
	// Unnamed says that it is the lease of a claim that named no task, and has
	// not been renewed, so it counts against the number of those claims.
	Unnamed bool
	// Unsized says that its length is unknown, although its end has been bounded.
	Unsized bool
}

// marks record until when the task may have looked a certain way. They let a
// refusal or a read be judged at its end against all that it overlapped, so
// that such calls need no slot.
type marks struct {
	Absent, Proposed, Open, Claimed time.Duration
	// Busy is until when a claim may have been refused.
	Busy time.Duration
}

func marksAt(at time.Duration) marks { return marks{at, at, at, at, at} }

func (m marks) join(other marks) marks {
	return marks{
		max(m.Absent, other.Absent), max(m.Proposed, other.Proposed), max(m.Open, other.Open),
		max(m.Claimed, other.Claimed), max(m.Busy, other.Busy),
	}
}

// anyLease is a lease of which nothing is known.
var anyLease = Lease{Earliest: never, Latest: forever, Since: never}

// enter moves a state to another phase or lease, and marks the one it leaves.
// The mark is the start of the task's newest call: that call and all others in
// flight may have seen the old state, and no later one can.
func (c *Checker) enter(t *task, s *state, next phase) {
	at := t.LastStart
	switch s.Phase {
	case absent:
		s.Last.Absent, s.Last.Busy = at, at
	case proposed:
		s.Last.Proposed, s.Last.Busy = at, at
	case open:
		s.Last.Open = at
	case held:
		c.markLease(t, s)
		s.Last.Claimed = at
	case completed, invalidated:
	}
	s.Phase, s.Lease = next, Lease{}
}

// markLease marks how a deadline that is being replaced may have looked.
func (c *Checker) markLease(t *task, s *state) {
	s.Last.Busy = max(s.Last.Busy, min(t.LastStart, plus(s.Latest, c.grace)))
	if !c.surelyLive(s, t.Horizon) {
		s.Last.Open = t.LastStart
	}
}

// anyStates returns every state that a task of unknown past may be in.
func (c *Checker) anyStates(seen time.Duration) []state {
	last := marksAt(seen)
	states := []state{
		{Phase: absent, Last: last}, {Phase: open, Last: last}, {Phase: held, Last: last, Lease: anyLease},
		{Phase: completed, Last: last}, {Phase: invalidated, Last: last},
	}
	if c.promised.Admission {
		states = append(states, state{Phase: proposed, Last: last})
	}
	return states
}

func phasesOf(states []state) phases {
	var set phases
	for i := range states {
		set |= 1 << states[i].Phase
	}
	return set
}

// stateSet merges states that differ only in degree into one that allows
// whatever either did.
type stateSet struct {
	list []state
	// explored counts the states at the front whose successors are in the set.
	explored int
}

func (set *stateSet) reset(states []state) {
	set.list, set.explored = append(set.list[:0], states...), 0
}

func (set *stateSet) add(s *state) {
	for i := range set.list {
		if known := &set.list[i]; known.resembles(s) {
			if merged := known.join(s); merged != *known {
				*known, set.explored = merged, min(set.explored, i)
			}
			return
		}
	}
	set.list = append(set.list, *s)
}

func (s *state) resembles(other *state) bool {
	return s.Phase == other.Phase && (s.Done^other.Done)&requiredSlots == 0 &&
		s.Holder == other.Holder && s.Token == other.Token && s.HasToken == other.HasToken && s.Blind == other.Blind &&
		s.Earliest <= other.Latest && other.Earliest <= s.Latest
}

func (s *state) join(other *state) state {
	merged := *s
	merged.Earliest, merged.Latest = min(s.Earliest, other.Earliest), max(s.Latest, other.Latest)
	merged.Since, merged.NextToken = min(s.Since, other.Since), min(s.NextToken, other.NextToken)
	merged.Last = s.Last.join(other.Last)
	merged.Done, merged.Excused, merged.Stale = s.Done&other.Done, s.Excused&other.Excused, s.Stale&other.Stale
	merged.Fell, merged.Unsized = s.Fell && other.Fell, s.Unsized || other.Unsized
	merged.Unnamed = s.Unnamed && other.Unnamed
	return merged
}
