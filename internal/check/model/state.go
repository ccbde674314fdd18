package model

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// absent is a task that has not been created.
	absent   = fabric.StatusMissing
	proposed = fabric.StatusProposed
	open     = fabric.StatusOpen
	// held includes a lease that has lapsed, until another takes its place.
	held        = fabric.StatusClaimed
	completed   = fabric.StatusCompleted
	invalidated = fabric.StatusInvalidated
	dead        = fabric.StatusDead
)

// State is one way that a task may stand in a correct fabric.
type State struct {
	Lease
	Last Marks
	// Due counts while the task is proposed or open. Once it is completed, Due.From
	// is the earliest that it can have been.
	Due Due
	// NextToken is the least token that the next grant may carry.
	NextToken uint64
	Spent     Spent
	// Done has a bit for each call in a slot that has taken effect.
	Done uint16
	// Excused has a bit for each required call that only a weak guarantee let
	// through, and Stale for those of them that did not come from the holder.
	Excused, Stale uint8
	// UsedLostClaim has a bit for each required call that was accepted on the live
	// lease of a lost claim.
	UsedLostClaim uint8
	Status        fabric.Status
	// Delivered says that the task may have been granted. It counts only where duplicates are allowed.
	Delivered bool
	// TokenFell says that a token failed to rise on the way here.
	TokenFell bool
	// NeededSkew says that an answer on the way here fitted only because a clock was off.
	NeededSkew bool
}

func (s *State) applied(k *Call) bool { return s.Done&k.bit() != 0 }

// Lease is the part of a state that is zero unless the task is held.
type Lease struct {
	// Earliest and Latest bound the deadline, which no client sees.
	Earliest, Latest time.Duration
	// Since is the earliest that the lease may have been granted.
	Since time.Duration
	// Timed is the earliest that a clock may have been read for the deadline, or by a call that meets it.
	Timed time.Duration
	// Holder is zero where it may be anyone.
	Holder   history.AgentID
	Token    uint64
	HasToken bool
	// Unanswered says that the answer to the claim was lost. With no Holder, the
	// claim was one that named no task.
	Unanswered bool
	// OfLostClaim says that the claim named no task and the lease has not been
	// renewed, so that it counts against the number of lost claims.
	OfLostClaim bool
	// UnknownLength says that its length is unknown, although its end has been bounded.
	UnknownLength bool
}

// anyLease is a lease of which nothing is known.
var anyLease = Lease{Earliest: Never, Latest: Forever, Since: Never, Timed: Never}

// Marks record until when the task may have looked a certain way. They let a
// refusal or a read be judged at its end against all that it overlapped, so
// that such calls need no slot.
type Marks struct {
	Absent, Proposed, Open, Claimed time.Duration
	// Busy is until when a claim may have been refused.
	Busy time.Duration
	// Dead is until when it may have looked dead, although it has changed since. Where
	// there are duplicates, it stands for every way of being finished.
	Dead time.Duration
}

func marksAt(at time.Duration) Marks { return Marks{at, at, at, at, at, at} }

func (m Marks) join(other Marks) Marks {
	return Marks{
		max(m.Absent, other.Absent), max(m.Proposed, other.Proposed), max(m.Open, other.Open),
		max(m.Claimed, other.Claimed), max(m.Busy, other.Busy), max(m.Dead, other.Dead),
	}
}

// Statuses is a set of statuses.
type Statuses uint8

// Finished has the statuses that no call leads out of.
const Finished = Statuses(1<<completed | 1<<invalidated | 1<<dead)

// Has reports whether a status is in the set.
func (set Statuses) Has(one fabric.Status) bool { return set&(1<<one) != 0 }

// Only reports whether a status is the only one.
func (set Statuses) Only(one fabric.Status) bool { return set == 1<<one }

// AllFinished reports whether the task must be finished.
func (set Statuses) AllFinished() bool { return set != 0 && set&^Finished == 0 }

// MayBeFinished reports whether the task can be finished.
func (set Statuses) MayBeFinished() bool { return set&Finished != 0 }

// MayBeGone reports whether the task can be finished, or never have been created.
func (set Statuses) MayBeGone() bool { return set.Has(absent) || set.MayBeFinished() }

// stateSet merges states that differ only in degree into one that allows
// whatever either did.
type stateSet struct {
	list []State
	// explored counts the states at the front whose successors are in the set.
	explored int
	// inPlace, if set, is a state that is only counted when it is added.
	inPlace      *State
	addedInPlace int
}

func (set *stateSet) reset(states []State) {
	set.list, set.explored = append(set.list[:0], states...), 0
}

func (set *stateSet) add(s *State) {
	if s == set.inPlace {
		set.addedInPlace++
		return
	}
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

func (s *State) resembles(other *State) bool {
	return s.Status == other.Status && (s.Done^other.Done)&requiredSlots == 0 &&
		s.Holder == other.Holder && s.Token == other.Token && s.HasToken == other.HasToken && s.Unanswered == other.Unanswered &&
		s.Earliest <= other.Latest && other.Earliest <= s.Latest &&
		// Merged, an unknown call would be free to spend an attempt a second time.
		(s.Done == other.Done || s.Spent.Most == other.Spent.Most)
}

func (s *State) join(other *State) State {
	merged := *s
	merged.Earliest, merged.Latest = min(s.Earliest, other.Earliest), max(s.Latest, other.Latest)
	merged.Since, merged.NextToken = min(s.Since, other.Since), min(s.NextToken, other.NextToken)
	merged.Last, merged.Spent = s.Last.join(other.Last), s.Spent.join(other.Spent)
	merged.Due, merged.Timed = s.Due.join(other.Due), min(s.Timed, other.Timed)
	merged.NeededSkew = s.NeededSkew && other.NeededSkew
	merged.Done, merged.Excused, merged.Stale = s.Done&other.Done, s.Excused&other.Excused, s.Stale&other.Stale
	merged.UsedLostClaim &= other.UsedLostClaim
	merged.TokenFell, merged.OfLostClaim = s.TokenFell && other.TokenFell, s.OfLostClaim && other.OfLostClaim
	merged.Delivered = s.Delivered || other.Delivered
	merged.UnknownLength = s.UnknownLength || other.UnknownLength
	return merged
}
