package check

import (
	"cmp"
	"time"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

// task is what is known of one task.
type task struct {
	facts
	log witness.Log
	model.Task
}

// facts are the part of a task that keeps no room for the next one.
type facts struct {
	id history.TaskID
	// era is the last in which it was touched.
	era uint32
	// pending counts its calls in flight.
	pending int32

	// changed is when the last call that may have changed it was over.
	changed time.Duration
	// inferred is when an answer last ruled out a state on the grounds that no
	// other claim had been made.
	inferred time.Duration
	// expiry is the latest that the last answered lease ran to, or Never if it
	// was given up. earlyExpiry is the earliest.
	expiry, earlyExpiry time.Duration
	// firstExpiry is what expiry was when the lease was granted.
	firstExpiry time.Duration
	// due is the latest that it was first due, or Never if no answer has shown that.
	due time.Duration
	// failed says that it has not been granted since it last failed.
	failed bool
	// exists says that some answer showed the task, and seenFinished that one
	// showed it finished.
	exists, seenFinished bool
	// judged says that a call on it has ended.
	judged bool
	// granted says that some claim of it was answered ok, and hadToken that one
	// carried a token.
	granted, hadToken bool
	// inFinishedLine and inDoubtfulLine say where it waits to be retired.
	inFinishedLine, inDoubtfulLine bool

	// These belong to the watchers.
	offer        offerState
	excuse       *excuse
	group, value *member
	priority     int
	works        []work
	quote        quote

	// ownName is the user's name for it, if the history came from a file.
	ownName string
}

func (t *task) name() string { return cmp.Or(t.ownName, t.id.String()) }

// glance reads from each cache line of the task. The result means nothing.
func (t *task) glance() time.Duration {
	return t.changed + t.offer.queued + t.quote.start + t.log.LostUntil + t.Glance()
}

// mayBeGone reports whether waiting for the task may be in vain.
func (c *Checker) mayBeGone(t *task) bool {
	return t.offer.reported || t.Statuses().MayBeGone() || c.model.Promised.Attempts > 0 && c.model.MayDieUnseen(&t.Task)
}

// optionsUnknown reports whether a create off the record may have given the task a group or a priority.
func (c *Checker) optionsUnknown(t *task) bool {
	// An admit sets due too, and says nothing of the create.
	answered := t.due != model.Never && !c.model.Promised.Admission
	return t.CreateUnseen || !answered && c.model.Around.GapEnd >= t.First
}

// awaited reports whether the task exists, and may be granted again.
func (c *Checker) awaited(t *task) bool { return t.exists && !c.model.NeverAgain(&t.Task) }

// newTask returns a record's task as it is when first seen, at the given time.
func (g *registry) newTask(r *history.Record, now time.Duration) *task {
	var t *task
	if in := g.shardOf(r.Task); len(in.spare) > 0 {
		t, in.spare = in.spare[len(in.spare)-1], in.spare[:len(in.spare)-1]
	} else {
		t = new(task)
	}
	t.facts = facts{}
	t.id, t.era, t.changed, t.inferred, t.expiry, t.due = r.Task, g.era, model.Never, model.Never, model.Never, model.Never
	t.Reset(now)
	t.log.Reset(r.Task)
	t.log.LostUntil, t.offer.locked, t.offer.queued = model.Never, model.Never, model.Forever
	if r.Names != nil {
		t.ownName = r.Names.Task
	}
	return t
}
