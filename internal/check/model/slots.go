package model

import (
	"math/bits"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// A call that changes a task waits in one of the task's slots. A required call
// was answered ok, and takes effect exactly once. An optional one takes effect
// at most once. A pooled one stands for any number of calls of one kind, by
// anyone. When its kind of slot is full, a call falls to the next kind, which
// is how a stampede stays linear.
const (
	firstOptional = 8
	firstPooled   = 16
	slotCount     = firstPooled + fabric.OpCount
	// NoSlot is the slot of a call that does not wait in one.
	NoSlot = -1

	requiredSlots = 1<<firstOptional - 1
	optionalSlots = 1<<firstPooled - 1 - requiredSlots
	// This fails to compile if there are more kinds of call than [Task.occupied] has bits for.
	_ uint32 = 1 << (slotCount - 1)
)

// Require seats a call that must take effect, and reports whether there was room.
func (t *Task) Require(k *Call) bool {
	free := ^t.occupied & requiredSlots
	if free != 0 {
		t.Seat(k, bits.TrailingZeros32(free))
	}
	return free != 0
}

// Allow lets a call take effect, or not. It reports whether the call got a slot of
// its own; otherwise it has joined a pool that is already waiting.
func (t *Task) Allow(k *Call) bool {
	slot := firstPooled + int(k.Op)
	if free := ^t.occupied & optionalSlots; free != 0 {
		slot = bits.TrailingZeros32(free)
	} else {
		k.Agent, k.HasToken = 0, false
	}
	if t.occupied&(1<<slot) == 0 {
		t.Seat(k, slot)
		return true
	}
	pool := t.slots[slot]
	pool.Start, pool.End, pool.Due = min(pool.Start, k.Start), max(pool.End, k.End), max(pool.Due, k.Due)
	if k.Outcome == fabric.OK {
		// An answered call is allowed more than an unknown one: see decidedBy.
		pool.Outcome = fabric.OK
	}
	pool.Shortest, pool.Lease = min(pool.Shortest, k.Lease), max(pool.Lease, k.Lease)
	return false
}

// Seat puts a call in the given slot.
func (t *Task) Seat(k *Call, slot int) {
	if missing := slot + 1 - len(t.slots); missing > 0 {
		t.slots = append(t.slots, make([]*Call, missing)...)
	}
	k.Slot, t.slots[slot] = slot, k
	t.occupied |= 1 << slot
}

// Unseat takes a call out of its slot, and out of the states.
func (t *Task) Unseat(k *Call) {
	bit := k.bit()
	for i := range t.States {
		s := &t.States[i]
		s.Done, s.Excused, s.Stale = s.Done&^bit, s.Excused&^uint8(bit), s.Stale&^uint8(bit)
		s.UsedLostClaim &^= uint8(bit)
	}
	t.occupied &^= 1 << k.Slot
	t.slots[k.Slot], k.Slot = nil, NoSlot
	t.slots = t.slots[:bits.Len32(t.occupied)]
}

// InFlight reports whether any call may still change the task.
func (t *Task) InFlight() bool { return t.occupied != 0 }

// Required returns the slots of the calls that must take effect; the free ones are nil.
func (t *Task) Required() []*Call { return t.slots[:min(firstOptional, len(t.slots))] }

// Seats reports whether the call of that number waits in a slot.
func (t *Task) Seats(number uint64) bool {
	return slices.ContainsFunc(t.slots, func(k *Call) bool { return k != nil && k.Number == number })
}

// UnresolvedUntil is the last instant at which an optional call may change the task.
func (m *Model) UnresolvedUntil(t *Task) time.Duration {
	until := Never
	for _, k := range t.slots[len(t.Required()):] {
		if k != nil {
			until = max(until, m.LastEffect(k))
		}
	}
	return until
}

// Prolong reports whether a fault, or a newcomer to its pool, has given an optional
// call more time than until now.
func (m *Model) Prolong(t *Task, k *Call) bool {
	last := m.LastEffect(k)
	if last <= m.Now {
		return false
	}
	// Where it has already set a deadline or a wait, it may have read the clock later.
	for i := range t.States {
		s := &t.States[i]
		if s.Status == held && k.Lease > 0 && s.Latest >= m.Now {
			s.Latest = max(s.Latest, Plus(last, k.Lease))
		}
		if (s.Status == open || s.Status == proposed) && s.Due.By >= m.Now {
			s.Due.By = max(s.Due.By, m.dueAfter(t, k).By)
		}
	}
	return true
}
