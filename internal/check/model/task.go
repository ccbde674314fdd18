package model

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Task is the states that one task may be in, and what they depend on.
type Task struct {
	States []State
	// First and LastStart are the starts of its first and newest records.
	First, LastStart time.Duration
	// Seen is the time up to which States allow for what went on around the task.
	Seen time.Duration
	// ObservedUntil is the latest end of a refusal or a read.
	ObservedUntil time.Duration
	// BusySince is the start of its latest unbroken run of calls. One of those that are in
	// flight may have read a clock that long ago.
	BusySince time.Duration
	// Shortest and Longest bound its leases' lengths.
	Shortest, Longest time.Duration
	// Claimants are its latest claims, and AnyClaimant says that there may be others.
	Claimants   []Claimant
	AnyClaimant bool
	// CreateUnseen says that its create may be missing from the history.
	CreateUnseen bool

	occupied uint32
	// slots ends with the last that is occupied.
	slots []*Call
	// only is the room for States while there is one, since judging waits mostly on memory.
	only [1]State
}

// Claimant is a claim that succeeded, or may have.
type Claimant struct {
	Agent              history.AgentID
	Start, End         time.Duration
	Token              uint64
	HasToken, Answered bool
}

const maxClaimants = 8

// Reset makes a task with no call in flight a new one, with no state yet, that is first seen now.
func (t *Task) Reset(now time.Duration) {
	t.States, t.Claimants, t.AnyClaimant, t.CreateUnseen = t.only[:0], t.Claimants[:0], false, false
	t.First, t.LastStart, t.Seen, t.BusySince = now, now, now, now
	t.Shortest, t.Longest, t.ObservedUntil = Forever, 0, Never
}

// Glance reads from each cache line of the task. The result means nothing.
func (t *Task) Glance() time.Duration {
	s := &t.only[0]
	return t.First + t.Longest + s.Earliest + s.Last.Open + s.Due.By + time.Duration(s.Status)
}

const (
	// maxSpareRooms is enough for the tasks that have several states only while a call is in flight.
	maxSpareRooms = 4096
	// largestSpareRoom keeps all rooms from coming to be as large as the largest.
	largestSpareRoom = 4
)

// Keep makes a copy of these the task's states. Room for more than one is passed from task to task.
func (m *Model) Keep(t *Task, states []State) {
	switch last := len(m.rooms) - 1; {
	case len(states) <= 1:
		if cap(t.States) > 1 && cap(t.States) <= largestSpareRoom && len(m.rooms) < maxSpareRooms {
			m.rooms = append(m.rooms, t.States)
		}
		t.States = t.only[:]
	case cap(t.States) <= 1 && last >= 0:
		t.States, m.rooms = m.rooms[last], m.rooms[:last]
	}
	t.States = append(t.States[:0], states...)
}

var neverCreated = State{Status: absent, Last: marksAt(Never)}

// StartAbsent has the task not exist before its first record.
func (t *Task) StartAbsent() {
	t.States, t.only[0] = t.only[:], neverCreated
	t.CreateUnseen, t.AnyClaimant = false, false
}

// StartFinished has the task be finished long ago, in one of the given ways.
func (t *Task) StartFinished(ways ...fabric.Status) {
	for _, status := range ways {
		t.States = append(t.States, State{Status: status, Last: marksAt(LongAgo), Due: dueAlways, Delivered: true})
	}
	t.AnyClaimant = true
}

// Forget lets a task be in any state, and have looked any way until the given time.
func (m *Model) Forget(t *Task, until time.Duration) {
	m.Keep(t, m.anyStates(until))
	t.AnyClaimant = true
}

// ForgetPast lets a task have looked any way until the given time, whatever it is now.
func (t *Task) ForgetPast(until time.Duration) {
	for i := range t.States {
		t.States[i].Last = t.States[i].Last.join(marksAt(until))
	}
}

// anyStates returns them in scratch space.
func (m *Model) anyStates(until time.Duration) []State {
	last := marksAt(until)
	if !m.Promised.Admission {
		last.Proposed = Never
	}
	states := append(m.reachable.list[:0], []State{
		{Status: absent, Last: last}, {Status: open, Last: last}, {Status: held, Last: last, Lease: anyLease},
		{Status: completed, Last: last}, {Status: invalidated, Last: last},
	}...)
	if m.Promised.Admission {
		states = append(states, State{Status: proposed, Last: last})
	}
	if m.Promised.Attempts > 0 {
		states = append(states, State{Status: dead, Last: last})
	}
	for i := range states {
		if s := &states[i]; s.Status != absent {
			s.Due, s.Delivered = m.dueUnknown(), m.Promised.Duplicates == fabric.DuplicatesAllowed
			m.spendUnseen(s)
		}
	}
	m.reachable.list = states
	return states
}

// Statuses returns those that the task may have.
func (t *Task) Statuses() Statuses {
	if len(t.States) == 1 {
		return 1 << t.States[0].Status
	}
	var set Statuses
	for i := range t.States {
		set |= 1 << t.States[i].Status
	}
	return set
}

// NoteChange keeps what the states need to know of a call that may change the task.
func (t *Task) NoteChange(r *history.Record) {
	if r.Lease > 0 {
		t.Shortest, t.Longest = min(t.Shortest, r.Lease), max(t.Longest, r.Lease)
	}
	if r.Op.Role() != fabric.RoleGrant {
		return
	}
	if len(t.Claimants) == maxClaimants {
		t.Claimants, t.AnyClaimant = slices.Delete(t.Claimants, 0, 1), true
	}
	t.Claimants = append(t.Claimants, Claimant{r.Agent, r.Start, r.End, r.Token, r.HasToken, r.Outcome == fabric.OK})
}

// FreeFrom returns the time after which the task must be free, unless another
// call comes or a lost claim has taken it; Forever if there is none.
func (m *Model) FreeFrom(t *Task) time.Duration {
	if t.Statuses().MayBeGone() || m.Promised.Attempts > 0 && m.MayDieUnseen(t) {
		return Forever
	}
	return m.FreeOrGoneFrom(t)
}

// FreeOrGoneFrom is FreeFrom for a task that may also be finished, or not exist.
func (m *Model) FreeOrGoneFrom(t *Task) time.Duration {
	if t.InFlight() {
		return Forever
	}
	free := t.First
	for i := range t.States {
		switch s := &t.States[i]; {
		case s.Status == open && m.dueBy(s) != Never:
			free = max(free, Plus(m.dueBy(s), m.Promised.Tolerance))
		case s.Status == held && !s.OfLostClaim:
			free = max(free, m.liveUntil(s))
		case s.Status == proposed:
			return Forever
		}
	}
	return free
}

// Unfinished reports whether the task must exist and be unfinished now, going by the
// states that have been explored. On its last attempt it need not be: a fabric may take
// it for dead, and then let its holder renew the lease after all.
func (m *Model) Unfinished(t *Task) bool {
	for i := range t.States {
		s := &t.States[i]
		if s.Status == absent || s.Status.Finished() || m.onLastAttempt(t, s) {
			return false
		}
	}
	return true
}

// SoonestLease returns the lease that may end first, or nil if the task is not held.
func (t *Task) SoonestLease() *State {
	var soonest *State
	for i := range t.States {
		if s := &t.States[i]; s.Status == held && (soonest == nil || s.Earliest < soonest.Earliest) {
			soonest = s
		}
	}
	return soonest
}

// HeldThroughout reports whether one lease on the task must have been live for all of a call.
func (m *Model) HeldThroughout(t *Task, k *Call) bool {
	for i := range t.States {
		if s := &t.States[i]; s.Status != held || s.Last.Open >= k.Start || !m.surelyLive(s, k.End) {
			return false
		}
	}
	return true
}

// CallersLease returns the longest of the leases that may be the caller's, or nil.
func (m *Model) CallersLease(t *Task, k *Call) *State {
	var longest *State
	for i := range t.States {
		if s := &t.States[i]; m.mayHold(s, k) && (longest == nil || s.Latest > longest.Latest) {
			longest = s
		}
	}
	return longest
}
