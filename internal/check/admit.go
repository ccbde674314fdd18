// Step 1: a record is admitted at its start. An event or a lost claim goes into
// the model's surroundings, and a call on a task waits in flight until it ends.

package check

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

func (c *Checker) admit(r *history.Record) {
	if r.Event != history.NoEvent {
		c.admitEvent(r)
		return
	}
	c.model.LongestLease = max(c.model.LongestLease, r.Lease)
	if c.model.Promised.DisconnectDrops && (r.Outcome == fabric.Unknown || r.Outcome == fabric.Failed) {
		// Either may be a broken connection.
		c.admitEvent(&history.Record{Event: history.Disconnect, Agent: r.Agent, Start: r.Start, End: r.End, Names: r.Names})
	}
	switch {
	case isEmptyPoll(r):
		c.emptyPolls++
		c.schedule(c.newCall(r, nil), r.End)
	case isRefusedDuplicate(r):
		c.schedule(c.newCall(r, nil), r.End)
	case model.IsLostClaim(r):
		c.remember(r, c.model.NoteLostClaim(r))
	case r.Task == 0:
	case model.Changes(r):
		c.admitChange(c.taskOf(r), r)
	case model.Observes(r):
		c.admitObservation(c.taskOf(r), r)
	}
}

// isPoll reports whether a call asks for whichever task is free.
func isPoll(r *history.Record) bool {
	return r.Op.Role() == fabric.RoleGrant && !r.Op.Takes(fabric.ArgTask)
}

func isEmptyPoll(r *history.Record) bool { return r.Outcome == fabric.Empty && isPoll(r) }

func (c *Checker) admitEvent(r *history.Record) {
	switch {
	case r.Event == history.Gap:
		c.model.NoteGap(r)
		c.remember(r, 0)
	case r.Event == history.Fault, r.Event == history.Restart:
		c.model.NoteFault(r)
		c.groups.prolong(r)
		c.values.prolong(r)
		c.remember(r, 0)
	case r.Event == history.Clock:
		c.admitSkew(r)
	case r.Event == history.Disconnect && c.model.Promised.DisconnectDrops:
		c.model.NoteDisconnect(r)
		c.remember(r, 0)
	case r.Event == history.Disconnect:
		c.notes.RememberHarmless(own(r))
	case r.Event == history.Work && r.Task != 0:
		t := c.taskOf(r)
		k := c.newCall(r, t)
		c.log(t, &k.Call)
		c.announce(k)
		c.spareCalls = append(c.spareCalls, k)
		c.rest(t)
	}
}

func (c *Checker) admitChange(t *task, r *history.Record) {
	k := c.newCall(r, t)
	// A claim may be sent before the create of the task that it finds. The create
	// then shows that the task did not exist before.
	if r.Op.Role() == fabric.RoleCreate && t.CreateUnseen && !t.judged && c.model.Around.GapEnd < t.First {
		t.StartAbsent()
		t.log.Whole = true
	}
	t.NoteChange(r)
	c.announce(k)
	c.log(t, &k.Call)
	if r.Outcome == fabric.Unknown {
		c.allow(k, c.model.LifetimeEnd(r))
		return
	}
	if t.exists = true; !t.Require(&k.Call) {
		c.weaken(t, &k.Call)
	}
	c.schedule(k, k.End)
}

func (c *Checker) admitObservation(t *task, r *history.Record) {
	k := c.newCall(r, t)
	t.ObservedUntil = max(t.ObservedUntil, r.End)
	t.exists = t.exists || r.Op.Role() == fabric.RoleRead && r.Status != fabric.StatusMissing
	c.announce(k)
	c.schedule(k, r.End)
}

func (c *Checker) announce(k *call) {
	for _, w := range c.watchers {
		w.started(c, k.task, &k.Call)
	}
}

// allow lets a call take effect, or not, until it is due.
func (c *Checker) allow(k *call, due time.Duration) {
	if k.Due = due; k.task.Allow(&k.Call) {
		c.schedule(k, c.model.LastEffect(&k.Call))
	}
}

// weaken stops requiring an answered call: from now on it only may take effect.
func (c *Checker) weaken(t *task, k *model.Call) {
	c.allow(c.newCall(&k.Record, t), model.Minus(k.End, c.model.Around.FaultTotal))
}

// weakenAll stops requiring the calls in flight, whose order can no longer be told.
func (c *Checker) weakenAll(t *task) {
	for _, k := range t.Required() {
		if k != nil {
			t.Unseat(k)
			c.weaken(t, k)
		}
	}
}

func (c *Checker) newCall(r *history.Record, t *task) *call {
	var k *call
	if last := len(c.spareCalls) - 1; last >= 0 {
		k, c.spareCalls = c.spareCalls[last], c.spareCalls[:last]
	} else {
		k = new(call)
	}
	c.arrivals++
	k.Record, k.Number, k.Slot, k.Due, k.Shortest, k.Lapsed, k.task = own(r), c.arrivals, model.NoSlot, 0, r.Lease, model.Never, t
	return k
}

// own copies a record, with what its caller might reuse.
func own(r *history.Record) history.Record {
	kept := *r
	if r.Names != nil {
		kept.Names = new(*r.Names)
	}
	return kept
}

func (c *Checker) schedule(k *call, at time.Duration) {
	if t := k.task; t != nil {
		if t.pending++; t.pending == 1 || k.Start < t.BusySince {
			t.BusySince = k.Start
		}
	}
	c.inFlight.push(max(at, c.model.Now), k.Number, k)
}

// log keeps a record of a task for witnesses, and remember one that names no task.
func (c *Checker) log(t *task, k *model.Call) {
	if !c.replaying {
		c.notes.Log(&t.log, &t.Task, k)
	}
}

func (c *Checker) remember(r *history.Record, due time.Duration) {
	c.arrivals++
	c.notes.Remember(witness.Entry{Record: own(r), Number: c.arrivals}, due)
}
