// A record that arrives after its time may explain what has been found since. Those
// findings are withdrawn, and what was inferred without it is given up.

package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// maxLate is how many late records wait for the next timely one.
const maxLate = 1 << 14

// postpone keeps a late record until the next timely one, so that what it voids
// does not depend on how far Advance had gone.
func (c *Checker) postpone(r *history.Record) {
	if len(c.late) < maxLate {
		c.late = append(c.late, own(r))
		return
	}
	// So many are as good as a gap.
	lastEffect := func(r *history.Record) time.Duration {
		if r.Event == history.NoEvent && r.Outcome == fabric.Unknown {
			return max(r.End, model.Plus(r.Start, c.model.Promised.Lifetime()))
		}
		return r.End
	}
	last := &c.late[maxLate-1]
	*last = history.Record{Event: history.Gap, Start: min(last.Start, r.Start), End: max(lastEffect(last), lastEffect(r))}
}

func (c *Checker) admitLate() {
	doubtFrom, groupsFrom := model.Forever, model.Forever
	for i := range c.late {
		switch r := &c.late[i]; {
		case c.jobs != nil:
			c.findings.void(r.Start, func(*finding) bool { return true })
			c.jobs.Add(&history.Record{Event: history.Gap, Start: r.Start, End: max(c.model.Now, model.Plus(r.End, c.model.Promised.Lifetime()))})
		case r.Event == history.Work, r.Event == history.Settle, r.Event == history.Disconnect && !c.model.Promised.DisconnectDrops:
		case r.Event != history.NoEvent:
			c.findings.void(r.Start, func(*finding) bool { return true })
			c.admitEvent(r)
			c.admitEvent(&history.Record{Event: history.Gap, Start: r.Start, End: c.model.Now})
			doubtFrom = min(doubtFrom, r.Start)
		case model.IsLostClaim(r):
			c.findings.void(r.Start, func(f *finding) bool { return f.inferred >= r.Start || f.agent == r.Agent })
			c.remember(r, c.model.NoteLostClaim(r))
			doubtFrom = min(doubtFrom, r.Start)
		case r.Task != 0 && r.Outcome != fabric.Failed:
			// It may have made or kept a member of any family.
			unsure := max(c.model.Now, r.End, model.Plus(r.Start, c.model.Promised.Lifetime()))
			c.groups.unsure, c.values.unsure = max(c.groups.unsure, unsure), max(c.values.unsure, unsure)
			c.findings.void(r.Start, func(f *finding) bool { return f.task == r.Task || f.crowded })
			if c.admitLateCall(r); c.grouped {
				groupsFrom = min(groupsFrom, r.Start)
			}
		}
	}
	if c.late = nil; min(doubtFrom, groupsFrom) == model.Forever {
		return
	}
	for _, t := range slices.SortedFunc(c.tasks.all, func(a, b *task) int { return cmp.Compare(a.id, b.id) }) {
		// A refusal that ruled out a member's states may have been for a task ahead of it.
		if t.Seen >= doubtFrom || t.group != nil && t.inferred >= groupsFrom {
			c.doubt(c.tasks.touch(t))
		}
	}
}

// doubt makes a task's state unknown, unless an answer showed it finished for good.
func (c *Checker) doubt(t *task) {
	c.weakenAll(t)
	if g := &c.model.Promised; !t.seenFinished || g.StaleAccepted || g.Duplicates != fabric.DuplicatesNever || !t.Statuses().AllFinished() {
		c.model.Forget(&t.Task, c.model.Now)
		t.log.LostUntil = max(t.log.LostUntil, c.model.Now)
	} else {
		// It is finished, but a read that lags may show what the late call made of it before.
		if t.Statuses().Has(fabric.StatusDead) {
			t.StartFinished(fabric.StatusInvalidated)
		}
		t.ForgetPast(c.model.Now)
	}
	t.judged, t.AnyClaimant = true, true
	t.CreateUnseen = t.CreateUnseen || c.grouped && t.group == nil
	c.forget(t)
}

func (c *Checker) admitLateCall(r *history.Record) {
	t := c.taskOf(r)
	c.doubt(t)
	t.exists = t.exists || r.Outcome == fabric.OK && r.Status != fabric.StatusMissing
	if model.Changes(r) && (r.Outcome == fabric.Unknown || r.End >= c.model.Now) {
		k := c.newCall(r, t)
		c.log(t, &k.Call)
		c.allow(k, c.model.LifetimeEnd(r))
	}
	c.rest(t)
}
