// Step 3: an impossible answer is blamed on an invariant. A possible one counts as
// a test of the invariants that the opposite answer would have broken.

package check

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

func (c *Checker) blame(e *ending) {
	t, k := e.task, e.call
	var left trace
	switch {
	case e.impossible():
		broken, _ := c.brokenBy(t, k)
		c.find(broken, t, k, invariants[broken].explain(c, t, k))
		c.model.Recover(&t.Task, k)
		c.weakenAll(t)
	case e.NeedsLostClaim:
		// The watcher of excuses decides whether there are lost claims enough.
	case e.kind == success && c.jobs == nil:
		c.countHolder(e, &left)
	case e.kind != observation:
	case k.Op.Role() == fabric.RoleRead:
		c.countRead(e)
	default:
		c.countRefusal(e)
	}
	if e.Excused {
		c.findExcused(e)
	}
	if c.findSkewed(e); e.succeeded() && c.jobs == nil {
		c.countChange(e, &left)
		c.countTrace(&k.Record, &left)
	}
}

// brokenBy returns the invariant that an answer breaks if it is impossible. One that
// no rule claims still contradicts the history.
func (c *Checker) brokenBy(t *task, k *model.Call) (broken kind, claimed bool) {
	answer := suspect{c, t, k, k.Op.Role(), t.Statuses()}
	for _, first := range [...]bool{true, false} {
		for i := range invariants {
			if rule := &invariants[i]; rule.blamedFirst == first && rule.blames != nil && rule.blames(answer) {
				return kind(i), true
			}
		}
	}
	return truthful, false
}

// suspect is an answer that the invariants are asked about.
type suspect struct {
	checker *Checker
	task    *task
	call    *model.Call
	role    fabric.Role
	// may has the statuses that the task could have.
	may model.Statuses
}

func (s suspect) succeeded(role fabric.Role) bool { return s.role == role && s.changed() }
func (s suspect) refused(role fabric.Role) bool {
	return s.role == role && s.call.Outcome == fabric.Refused
}
func (s suspect) changed() bool { return s.role != fabric.RoleRead && s.call.Outcome == fabric.OK }

// coverage is what it takes to tell which rules a call put to the test.
type coverage struct {
	// lastPoll is the latest start of an answered claim_next.
	lastPoll time.Duration
	// unpolled counts the tasks finished since the last empty claim_next.
	unpolled uint64
	// ungranted counts the tasks that were created, and have not been granted yet.
	ungranted int
	// exhausted says that some task has spent all its attempts, and delayed that one was created with a delay.
	exhausted, delayed bool
	// outlasted says that exclusive was tested on a lease that only a renewal had kept alive.
	outlasted bool
	// lapsedCalls has a bit for each kind of call that tested expires, and lapsedFrom for each that had set the deadline.
	lapsedCalls, lapsedFrom uint32
	// overdue counts the grants that came too late for offer_within, though no run of empty polls proved it.
	overdue uint64
}

// trace is what a success leaves to be counted beside the calls on other tasks.
type trace struct {
	// heldSince is since when the caller was owed its lease, if owed, and firstExpiry is its task's.
	heldSince, firstExpiry time.Duration
	// waited is how long the task had waited for this grant, if it ends a wait.
	waited                              time.Duration
	wait                                Wait
	owed, endsWait, finishes, exhausted bool
	// ungranted is 1 for a task's first create, and -1 for its first grant.
	ungranted int8
}

func (c *Checker) countTrace(r *history.Record, left *trace) {
	// A lease is a test of exclusive if others polled meanwhile.
	if left.owed && c.coverage.lastPoll > left.heldSince {
		c.findings.tally(exclusive, true)
		c.coverage.coverRenewal(left.firstExpiry, c.coverage.lastPoll)
	}
	if left.finishes {
		c.coverage.unpolled++
	}
	c.coverage.ungranted = max(c.coverage.ungranted+int(left.ungranted), 0)
	c.coverage.exhausted = c.coverage.exhausted || left.exhausted
	c.coverage.delayed = c.coverage.delayed || r.Asked().Delay > 0
	if isPoll(r) {
		c.coverage.lastPoll = max(c.coverage.lastPoll, r.Start)
	}
	if left.endsWait && c.onWait != nil {
		c.onWait(left.wait, r.End, max(left.waited, 0))
	}
}

// countRefusal counts a refusal as a test if success would have been caught.
func (c *Checker) countRefusal(e *ending) {
	c.opposite = *e.call
	c.opposite.Outcome = fabric.OK
	broken, claimed := c.brokenBy(e.task, &c.opposite)
	switch decided := !c.model.CouldSucceed(&e.task.Task, &c.opposite); {
	case decided && broken == expires && e.task.grantedDuring(e.call):
		// A fabric that checks only who the holder is may refuse such a call too.
	case decided && broken == fenced && !c.testsFence(e.task, e.call):
		// So may one that never checks who the holder is.
	case decided || claimed && broken != conserved:
		if c.findings.tally(broken, decided); decided && broken == expires {
			c.coverage.coverLapse(e.task, e.call.Op)
		} else if decided && broken == exclusive {
			c.coverage.coverRenewal(e.task.firstExpiry, e.call.Start)
		}
	}
}

// grantedDuring reports whether an answered claim overlaps a call that has just ended.
func (t *task) grantedDuring(k *model.Call) bool {
	overlaps := func(r *history.Record) bool { return model.Granted(r) && r.End >= k.Start }
	return slices.ContainsFunc(t.Required(), func(other *model.Call) bool { return other != nil && overlaps(&other.Record) }) ||
		t.changed >= k.Start && slices.ContainsFunc(t.log.Entries(), func(entry witness.Entry) bool { return overlaps(&entry.Record) })
}

// countHolder counts a holder's success as a test if a refusal would have been caught.
func (c *Checker) countHolder(e *ending, left *trace) {
	if e.call.Op.Role() != fabric.RoleHolder {
		return
	}
	c.findings.tally(honoured, e.Owed)
	left.owed, left.heldSince, left.firstExpiry = e.Owed, e.task.changed, e.task.firstExpiry
}

func (c *Checker) countRead(e *ending) {
	if c.model.Promised.StaleReads {
		return
	}
	c.findings.tally(truthful, e.before.AllFinished() || !e.before.MayBeFinished())
	if !e.before.AllFinished() {
		c.findings.tally(conserved, !e.before.MayBeGone())
	}
}

// countEmptyPoll counts the finished tasks that the poll could have been offered.
func (c *Checker) countEmptyPoll(k *model.Call) {
	c.findings.of[final].checked += c.coverage.unpolled
	c.coverage.lastPoll, c.coverage.unpolled = max(c.coverage.lastPoll, k.Start), 0
}

func (c *Checker) countChange(e *ending, left *trace) {
	t, k := e.task, e.call
	left.finishes, left.exhausted = !t.seenFinished && t.Statuses().AllFinished(), c.model.Exhausted(&t.Task)
	if k.Op.Role() == fabric.RoleCreate && t.due == model.Never && !t.granted {
		left.ungranted = 1
	}
	if k.Op.Role() != fabric.RoleGrant {
		return
	}
	if !t.granted && t.due != model.Never {
		left.ungranted = -1
	}
	if !t.granted && t.due != model.Never && t.group == nil {
		left.endsWait, left.wait, left.waited = true, Pickup, k.End-t.due
	}
	if k.HasToken && t.hadToken && !c.model.Promised.OpaqueTokens {
		c.findings.tally(monotonic, true)
	}
	lapsed := t.granted && t.expiry != model.Never && k.End >= t.earlyExpiry
	if lapsed {
		left.endsWait, left.wait, left.waited = true, Reclaim, k.End-t.expiry
	}
	// Had the task stayed away, a claim by id or a run of empty polls would have shown it.
	wouldShow, mustLapse := !isPoll(&k.Record) || c.model.Promised.OfferWithin != model.Forever, c.model.Grace() != model.Forever
	if g := &c.model.Promised; g.Attempts > 0 && (t.failed || t.granted && g.AttemptsCount == fabric.CountGrants) {
		// Had the task been given up on, a read would have shown it too.
		c.findings.tally(bounded, c.header.Has(fabric.OpGet) || wouldShow && (!t.failed || g.MaxBackoff != 0))
	}
	switch {
	case t.offer.excused:
		// It came back overdue, and has been counted as undecided.
	case !t.granted:
		if t.log.Whole && (wouldShow || c.header.Complete) {
			c.findings.tally(conserved, true)
		}
	case lapsed:
		c.findings.tally(reclaimable, wouldShow && mustLapse && !c.model.SkewedBetween(model.Minus(t.earlyExpiry, t.Longest), k.End))
	case t.expiry == model.Never && !mustLapse:
		// Where no lease has to lapse, only a release frees a task for certain.
		c.findings.tally(reclaimable, wouldShow)
	}
}
