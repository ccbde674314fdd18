package model

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Call is a record that has started and is not yet judged.
type Call struct {
	history.Record
	// Number is its place in the order of arrival.
	Number uint64
	// Slot is where it waits on its task, or NoSlot.
	Slot int
	// Due is the end of an optional call's lifetime, in time outside faults.
	Due time.Duration
	// Shortest is the least lease of the calls that this one stands for.
	Shortest time.Duration
	// Lapsed is when the caller's lease ended, if it must have before the call was sent
	// and a call beside this one may have replaced it since. Otherwise it is Never.
	Lapsed time.Duration
}

// Optional reports whether the call may take effect, but need not.
func (k *Call) Optional() bool { return k.Slot >= firstOptional }

// bit is the call's mark in [State.Done]; a pooled call has none.
func (k *Call) bit() uint16 { return uint16(uint32(1) << k.Slot) }

// Changes reports whether a record is a call that may have changed a task.
func Changes(r *history.Record) bool {
	return r.Event == history.NoEvent && r.Op.Role() != fabric.RoleRead && (r.Outcome == fabric.OK || r.Outcome == fabric.Unknown)
}

// Observes reports whether a call only tells of a task's state: a read, or a
// refusal of a claim or of a holder.
func Observes(r *history.Record) bool {
	role := r.Op.Role()
	if role == fabric.RoleRead {
		return r.Outcome == fabric.OK && r.Status != 0
	}
	return r.Outcome == fabric.Refused && (role == fabric.RoleGrant && r.Op.Takes(fabric.ArgTask) || role == fabric.RoleHolder)
}

// Granted reports whether a record is a claim that was answered ok.
func Granted(r *history.Record) bool {
	return r.Outcome == fabric.OK && r.Op.Role() == fabric.RoleGrant
}

// IsLostClaim reports whether a record is a claim that may have taken a task, and
// does not say which.
func IsLostClaim(r *history.Record) bool {
	return r.Task == 0 && r.Op.Role() == fabric.RoleGrant && Changes(r)
}

// LastEffect is the last instant at which a call may take effect.
func (m *Model) LastEffect(k *Call) time.Duration {
	if k.Optional() {
		return Plus(k.Due, m.Around.FaultTotal)
	}
	return k.End
}

// decidedBy is the latest that a call which has taken effect by now can have
// read the clock to find a lease lapsed. An unknown call may be given up on long
// after it took effect, so for it that is now. Otherwise it could take, and so
// excuse, any lease that ends before its timeout.
func (m *Model) decidedBy(k *Call) time.Duration {
	if k.Outcome == fabric.Unknown {
		return min(m.LastEffect(k), m.Now)
	}
	return min(m.LastEffect(k), max(m.Now, k.End))
}

// LifetimeEnd returns when an unknown call that starts now can no longer take
// effect, in time outside faults.
func (m *Model) LifetimeEnd(r *history.Record) time.Duration {
	lifetime := Plus(m.Promised.Lifetime(), m.Promised.Tolerance)
	return Minus(max(Plus(max(m.Now, m.Around.FaultEnd), lifetime), r.End), m.Around.FaultTotal)
}
