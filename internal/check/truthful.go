// Truthful: an answer's status, holder or deadline does not contradict the
// history. A rounded deadline stands for its whole interval.
//
// The target's clock has an unknown offset and may step, so a deadline is
// compared only with another answer about the same lease.

package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var truthfulRule = invariant{
	name:    "truthful",
	promise: "answers agree with the history",
	advice:  "read tasks during the run: raise audit in the mix",
	notApplicable: func(h *history.Header) string {
		return cmp.Or(unless(!h.Has(fabric.OpGet), "the driver cannot read a task"), unless(h.Guarantees.StaleReads, "reads may lag"))
	},
	blames:  func(s suspect) bool { return s.role == fabric.RoleRead },
	explain: explainRead,
}

func explainRead(_ *Checker, t *task, k *model.Call) account {
	said, truth := k.Status.String(), describe(t.Statuses())
	if k.Status == fabric.StatusClaimed && k.Holder != 0 {
		said += " by " + k.HolderName()
	}
	if s := t.SoonestLease(); t.Statuses().Only(fabric.StatusClaimed) {
		truth += " by " + t.nameOf(s.Holder)
		if s.Earliest > k.End {
			truth += " until at least " + seconds(s.Earliest)
		}
	}
	if k.Holder != 0 && slices.ContainsFunc(t.States, func(s model.State) bool { return s.OfLostClaim }) {
		truth += ", and " + k.HolderName() + " had no claim of unknown outcome"
	}
	return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"A %s of %s between %s and %s found it %s, but it was %s.", k.Op, t.name(), seconds(k.Start), seconds(k.End), said, truth)}
}

// deadlineWatcher holds what grants and reads say of a lease against each other. It
// follows the target's clock over all tasks, to notice when that steps.
type deadlineWatcher struct {
	// leastOffset and mostOffset bound how far the target's clock is from ours, as of
	// the last deadline that it gave.
	leastOffset, mostOffset time.Duration
	offsetKnown             bool
	// stepped is when that offset was last seen to jump.
	stepped time.Duration
}

// quote is the deadline that a grant or a renewal gave for the current lease. With no step, there is none.
type quote struct {
	start, end, deadline, step time.Duration
	replica                    string
}

func (w *deadlineWatcher) started(_ *Checker, t *task, k *model.Call) {
	if model.Changes(&k.Record) {
		w.forget(t)
	}
}

func (*deadlineWatcher) forget(t *task) { t.quote = quote{} }

func (w *deadlineWatcher) ended(c *Checker, e *ending) {
	switch {
	case e.succeeded() && e.call.Op.Takes(fabric.ArgLease):
		judgeNamedHolder(c, e)
		w.noteOffset(c, &e.call.Record)
		c.noteQuote(e)
	case e.kind == observation && e.Possible && e.call.Op.Role() == fabric.RoleRead:
		w.judgeDeadline(c, e.task, e.call)
	}
}

// judgeNamedHolder reports a grant that names someone else as the holder. The
// answer may show a later change, so there must be none that it could show.
func judgeNamedHolder(c *Checker, e *ending) {
	k, promised := e.call, &c.model.Promised
	if e.Possible && e.undisturbed && k.Op.Role() == fabric.RoleGrant && k.Holder != 0 && k.Holder != k.Agent && !promised.StaleReads && !promised.SharedHolders {
		c.find(truthful, e.task, k, account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
			"%s was granted %s between %s and %s, but the answer named %s as the holder.",
			k.AgentName(), e.task.name(), seconds(k.Start), seconds(k.End), k.HolderName())})
	}
}

func (w *deadlineWatcher) noteOffset(c *Checker, r *history.Record) {
	if r.DeadlineStep <= 0 {
		return
	}
	doubt := r.DeadlineStep + c.model.Promised.Tolerance
	least, most := r.Deadline-r.Lease-r.End-doubt, r.Deadline-r.Lease-r.Start+doubt
	if w.offsetKnown && (least > w.mostOffset || most < w.leastOffset) {
		w.stepped = max(w.stepped, c.model.Now)
	}
	w.leastOffset, w.mostOffset, w.offsetKnown = least, most, true
}

func (c *Checker) noteQuote(e *ending) {
	if k, promised := e.call, &c.model.Promised; k.DeadlineStep > 0 && e.undisturbed && !promised.StaleAccepted && !promised.StaleReads {
		e.task.quote = quote{k.Start, k.End, k.Deadline, k.DeadlineStep, k.Replica}
	}
}

// judgeDeadline reports a read that gives an untouched lease another deadline.
func (w *deadlineWatcher) judgeDeadline(c *Checker, t *task, k *model.Call) {
	q := t.quote
	if q.step == 0 || k.DeadlineStep <= 0 || k.Status != fabric.StatusClaimed || k.Start <= q.end || k.Replica != q.replica ||
		max(c.model.Around.ChangesUntil, c.model.Around.FaultEnd, w.stepped) >= q.start {
		return
	}
	// A fabric may work the deadline out anew from the time that is left.
	doubt := q.step + k.DeadlineStep + (q.end - q.start) + (k.End - k.Start) + c.model.Promised.Tolerance
	if moved := (k.Deadline - q.deadline).Abs(); moved > model.Plus(doubt, c.model.Grace()) {
		t.quote = quote{}
		c.find(truthful, t, k, account{from: q.end, to: k.End, sentence: fmt.Sprintf(
			"A %s of %s at %s gave a deadline %s away from the one given at %s, but nobody had renewed the lease.",
			k.Op, t.name(), seconds(k.Start), seconds(moved), seconds(q.end))})
	}
}
