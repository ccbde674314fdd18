// Step 2: when a call ends, its task keeps the states that fit the answer.

package check

import (
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
)

// ending is a call at its end, and what the steps have made of it so far.
type ending struct {
	task *task
	call *model.Call
	kind endingKind
	model.Fit
	// before has the statuses that the task could have until the call was judged.
	before model.Statuses
	// hadLease says that the task's last answered lease had not been given up.
	hadLease bool
	// undisturbed says that nothing else can have changed the task during the call.
	undisturbed bool
}

type endingKind uint8

const (
	// emptyPoll is a claim that found no task.
	emptyPoll endingKind = iota
	// refusedDuplicate is a create that was refused for its unique value.
	refusedDuplicate
	// timeUp is an optional call that can no longer take effect.
	timeUp
	// success is a change that was answered ok. weakenedSuccess is one that is not
	// required to fit, since too much else was going on.
	success
	weakenedSuccess
	// observation is a refusal or a read.
	observation
	// heldBack is a claim that may have been refused for the task's group, and so tells nothing.
	heldBack
)

func (e *ending) succeeded() bool { return e.kind == success || e.kind == weakenedSuccess }

// impossible reports whether no correct fabric could have given the answer.
func (e *ending) impossible() bool {
	return (e.kind == success || e.kind == observation) && !e.Possible
}

func (c *Checker) advance(e *ending) {
	t, k := e.task, e.call
	if t.judged = true; !c.model.Explore(&t.Task, k) {
		c.loseTrack(t)
	}
	c.noteLapsed(t, k)
	byHolder := k.Op.Role() == fabric.RoleHolder
	switch {
	case k.Optional():
		e.kind = timeUp
		t.Unseat(k)
	case c.grouped && k.Outcome == fabric.Refused && k.Op.Role() == fabric.RoleGrant && c.groups.mayHoldBack(c, t, k.Start):
		// Without its group's calls it would look wrong in a witness. With no known group
		// it is safe, and may be the record that shows the task was about in a gap.
		if e.kind = heldBack; t.group == nil && t.log.Short() {
			c.log(t, k)
		}
	case !model.Changes(&k.Record):
		e.kind, e.before = observation, t.Statuses()
		if e.Fit = c.model.FitObservation(&t.Task, k); e.Telling && !byHolder {
			t.inferred = c.model.Now
		}
		// A call that tells nothing may yet matter to a replay: it splits the time
		// that events are applied to, or comes before a create or a gap.
		if e.Telling || c.model.Around.ChangesUntil >= t.First || t.log.Short() {
			c.log(t, k)
		}
	case k.Slot == model.NoSlot:
		e.kind = weakenedSuccess
	default:
		e.kind, e.hadLease = success, t.expiry != model.Never
		if e.Fit = c.model.FitSuccess(&t.Task, k); e.Possible && byHolder && !e.Owed {
			t.inferred = c.model.Now
		}
	}
}

// catchUp brings a task's states up to the present.
func (c *Checker) catchUp(t *task) {
	if !c.model.CatchUp(&t.Task) {
		c.loseTrack(t)
	}
}

// loseTrack follows up a task that had too many states, and may now be in any.
func (c *Checker) loseTrack(t *task) {
	c.findings.tally(exclusive, false)
	c.weakenAll(t)
}

// noteFacts keeps what an answer says outright, which takes no inference.
func (c *Checker) noteFacts(e *ending) {
	t, k := e.task, e.call
	e.undisturbed = !t.InFlight() && t.changed < k.Start && c.model.Around.ChangesUntil < k.Start
	if e.kind == observation {
		t.seenFinished = t.seenFinished || e.Possible && k.Op.Role() == fabric.RoleRead && k.Status.Finished()
		return
	}
	if e.kind == heldBack {
		return
	}
	if t.changed = c.model.Now; !e.succeeded() {
		return
	}
	role := k.Op.Role()
	switch {
	case role == fabric.RoleCreate || role == fabric.RoleAdmit:
		t.due = max(t.due, model.Plus(k.End, k.Asked().Delay))
	case role == fabric.RoleGrant:
		t.granted, t.hadToken, t.failed = true, t.hadToken || k.HasToken, false
		t.firstExpiry = model.Plus(k.End, k.Lease)
	case k.Op == fabric.OpFail:
		t.failed = true
	}
	if k.Op.Takes(fabric.ArgLease) {
		t.earlyExpiry, t.expiry = model.Plus(k.Start, k.Lease), model.Plus(k.End, k.Lease)
	} else if role == fabric.RoleHolder || role == fabric.RoleAnyone {
		t.expiry, t.seenFinished = model.Never, t.seenFinished || k.Op.Leaves().Finished() || c.model.Exhausted(&t.Task)
	}
	if !t.Statuses().Has(fabric.StatusClaimed) {
		t.expiry = model.Never
	}
}
