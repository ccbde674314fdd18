package check

import (
	"math/bits"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// A call that changes a task waits in one of the task's slots. A required call
// was answered ok, and takes effect exactly once. An optional one takes effect
// at most once. A pooled one stands for any number of calls of one kind, by
// anyone. When its kind of slot is full, a call falls to the next kind, which
// is how a stampede stays linear.
const (
	firstOptional = 8
	firstPooled   = 16
	slotCount     = firstPooled + int(fabric.OpGet)
	noSlot        = -1

	requiredSlots = 1<<firstOptional - 1
	optionalSlots = 1<<firstPooled - 1 - requiredSlots
)

// call is a record that has started and is not yet judged.
type call struct {
	history.Record
	Number uint64
	Slot   int
	// Due is the end of an optional call's lifetime, in quiet time.
	Due time.Duration
	// Shortest is the least lease of the calls that this one stands for.
	Shortest time.Duration
	task     *task
}

func (*call) moved(int) {}

func (k *call) entry() trailEntry { return trailEntry{k.Record, k.Number} }

func (k *call) optional() bool { return k.Slot >= firstOptional }

// bit is the call's mark in [state.Done]; a pooled call has none.
func (k *call) bit() uint16 { return uint16(uint32(1) << k.Slot) }

func grants(op fabric.Op) bool { return op == fabric.OpClaim || op == fabric.OpClaimNext }

func needsLease(op fabric.Op) bool {
	return op == fabric.OpHeartbeat || op == fabric.OpRelease || op == fabric.OpComplete
}

// changes reports whether a record is a call that may have changed a task.
func changes(r *history.Record) bool {
	return r.Event == history.NoEvent && r.Op != fabric.OpGet && (r.Outcome == fabric.OK || r.Outcome == fabric.Unknown)
}

// observes reports whether a record is a call that only tells of a task's state.
func observes(r *history.Record) bool {
	if r.Op == fabric.OpGet {
		return r.Outcome == fabric.OK && r.Status != 0
	}
	return r.Outcome == fabric.Refused && (r.Op == fabric.OpClaim || needsLease(r.Op))
}

func granted(r *history.Record) bool { return r.Outcome == fabric.OK && grants(r.Op) }

func claimsUnnamed(r *history.Record) bool { return r.Task == 0 && grants(r.Op) && changes(r) }

// own copies a record, with what its caller might reuse.
func own(r *history.Record) history.Record {
	kept := *r
	if r.Names != nil {
		kept.Names = new(*r.Names)
	}
	return kept
}

func (c *Checker) newCall(r *history.Record, t *task) *call {
	var k *call
	if last := len(c.spareCalls) - 1; last >= 0 {
		k, c.spareCalls = c.spareCalls[last], c.spareCalls[:last]
	} else {
		k = new(call)
	}
	c.Sequence++
	k.Record, k.Number, k.Slot, k.Due, k.Shortest, k.task = own(r), c.Sequence, noSlot, 0, r.Lease, t
	return k
}

func (c *Checker) schedule(k *call, at time.Duration) {
	if k.task != nil {
		k.task.pending++
	}
	c.agenda.push(max(at, c.Now), k.Number, k)
}

// reach is the last instant at which a call may take effect.
func (c *Checker) reach(k *call) time.Duration {
	if k.optional() {
		return plus(k.Due, c.Ambient.Faulted)
	}
	return k.End
}

// decidedBy is the latest that a call which has taken effect by now can have
// read the clock to find a lease lapsed. For an unknown call that is not the end
// of its lifetime, or it could take any lease that ends in the next minute.
func (c *Checker) decidedBy(k *call) time.Duration {
	return min(c.reach(k), max(c.Now, k.End))
}

func (c *Checker) beginObservation(t *task, r *history.Record) {
	t.Horizon = max(t.Horizon, r.End)
	if r.Op == fabric.OpGet {
		t.Exists = t.Exists || r.Status != fabric.StatusMissing
	} else {
		c.noteLock(t, r)
	}
	c.schedule(c.newCall(r, t), r.End)
}

func (c *Checker) beginChange(t *task, r *history.Record) {
	k := c.newCall(r, t)
	switch {
	case r.Op == fabric.OpCreate:
		c.noteCreate(t)
	case grants(r.Op):
		c.noteOffer(t, r)
		c.noteClaimant(t, r)
	}
	if r.Lease > 0 {
		t.Shortest, t.Longest = min(t.Shortest, r.Lease), max(t.Longest, r.Lease)
	}
	t.Quote = nil
	if r.Outcome == fabric.Unknown {
		k.Due = c.lifetimeEnd(r)
		c.log(t, &k.Record, k.Number)
		c.allow(t, k)
		return
	}
	t.Exists = true
	c.log(t, &k.Record, k.Number)
	if free := ^t.occupied & requiredSlots; free != 0 {
		t.seat(k, bits.TrailingZeros32(free))
	} else {
		c.weaken(t, k)
	}
	c.schedule(k, k.End)
}

// weaken stops requiring an answered call: from now on it only may take effect.
func (c *Checker) weaken(t *task, k *call) {
	twin := c.newCall(&k.Record, t)
	twin.Due = minus(k.End, c.Ambient.Faulted)
	c.allow(t, twin)
}

// allow lets a call take effect, or not, until it is due.
func (c *Checker) allow(t *task, k *call) {
	slot := firstPooled + int(k.Op)
	if free := ^t.occupied & optionalSlots; free != 0 {
		slot = bits.TrailingZeros32(free)
	} else {
		k.Agent, k.HasToken = 0, false
	}
	if pool := t.slots[slot]; pool != nil {
		pool.Start, pool.End, pool.Due = min(pool.Start, k.Start), max(pool.End, k.End), max(pool.Due, k.Due)
		pool.Shortest, pool.Lease = min(pool.Shortest, k.Lease), max(pool.Lease, k.Lease)
		return
	}
	t.seat(k, slot)
	c.schedule(k, c.reach(k))
}

// prolong puts an optional call back on the agenda if a fault, or a newcomer to
// its pool, has given it more time.
func (c *Checker) prolong(t *task, k *call) bool {
	reach := c.reach(k)
	if reach <= c.Now {
		return false
	}
	// Where it has already set a deadline, it may have read the clock later.
	for i := range t.States {
		if s := &t.States[i]; s.Phase == held && k.Lease > 0 && s.Latest >= c.Now {
			s.Latest = max(s.Latest, plus(reach, k.Lease))
		}
	}
	c.agenda.push(reach, k.Number, k)
	return true
}
