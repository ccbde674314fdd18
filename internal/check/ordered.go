// Ordered: a task is not granted while one of its group that was provably created
// earlier is unfinished.

package check

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var orderedRule = invariant{
	name:    "ordered",
	promise: "a group's tasks are granted one after another",
	advice:  "have agents claim while a task waits behind its group: raise group in the mix, and give the work some time",
	notApplicable: func(h *history.Header) string {
		return unless(!h.Features.Has(fabric.FeatureGroup), "no task has a group")
	},
	onlyWatched: true,
}

// groupWatcher follows the groups. It also tells which tasks may be waiting behind theirs.
type groupWatcher struct{ families }

func inGroup(t *task) **member { return &t.group }

func (*groupWatcher) forget(*task) {}

func (w *groupWatcher) started(c *Checker, t *task, k *model.Call) {
	switch {
	case k.Event != history.NoEvent:
	case k.Op == fabric.OpCreate:
		w.join(c, t, k, k.Asked().Group, inGroup)
	case t.group != nil && !t.group.left && k.Op.Role() == fabric.RoleHolder && !t.InFlight() && c.model.Unfinished(&t.Task):
		w.countWait(c, t)
	}
}

// countWait counts the member behind an unfinished one as a test, once a poll has passed it over.
func (w *groupWatcher) countWait(c *Checker, t *task) {
	members := w.byName[t.group.name].members
	if len(members) < 2 || members[0] != t.id {
		return
	}
	if next := c.tasks.get(members[1]); !next.group.tested && !next.granted && t.group.end < next.group.start && next.group.end < c.coverage.lastPoll {
		next.group.tested = true
		c.findings.tally(ordered, true)
	}
}

func (w *groupWatcher) ended(c *Checker, e *ending) {
	t, k := e.task, e.call
	if t == nil {
		return
	}
	if w.follow(c, e, inGroup); t.group == nil {
		return
	}
	if passed := c.provedUnfinished(e, t.group); passed != nil {
		r := &passed.Record
		c.find(c.unlessSkewed(ordered, t.group.start, r.End), t, k, account{from: r.Start, to: r.End, related: c.stillLive(r.Task), spansTasks: true, sentence: fmt.Sprintf(
			"%s was granted %s by %s, but %s, which was created before it in group %s, was still unfinished at %s.",
			r.AgentName(), r.TaskName(), seconds(r.End), t.name(), t.group.name, seconds(k.Start))})
	}
	if e.succeeded() && k.Op.Role() == fabric.RoleGrant {
		if earlier := w.goAhead(c, t, k, inGroup); earlier != nil {
			c.find(c.unlessSkewed(ordered, earlier.group.start, t.group.end), t, k, account{from: k.Start, to: k.End, related: []*task{earlier}, spansTasks: true, sentence: fmt.Sprintf(
				"%s was granted %s between %s and %s, but %s, which was created before it in group %s, was not finished.",
				k.AgentName(), t.name(), seconds(k.Start), seconds(k.End), earlier.name(), t.group.name)})
		}
	}
	if first := w.first(c, w.get(t.group.name)); first != nil && first != t {
		c.offers.follow(c, first)
	}
}

// first returns the first member that must be unfinished. It stands for its whole
// group among the free tasks: if neither it nor one before it is offered, none is.
func (w *groupWatcher) first(c *Checker, f *family) *task {
	for _, id := range f.members {
		if t := c.tasks.get(id); !t.Statuses().MayBeGone() {
			return t
		}
	}
	return nil
}

// rivals returns the other members that may be ahead of a task.
func (w *groupWatcher) rivals(c *Checker, t *task) (rivals []*task) {
	for _, id := range w.get(t.group.name).members {
		if other := c.tasks.get(id); other.group.start > t.group.end {
			break
		} else if other != t {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

// clearFrom returns the time after which a task's group cannot be keeping all its
// members from claimers; Forever if there is none, or another member stands for the group.
func (w *groupWatcher) clearFrom(c *Checker, t *task) time.Duration {
	if t.group == nil {
		if c.optionsUnknown(t) {
			return model.Forever
		}
		return model.Never
	}
	f := w.get(t.group.name)
	if !w.knowsAll(c, f) || w.first(c, f) != t {
		return model.Forever
	}
	from := f.occupied
	for _, rival := range w.rivals(c, t) {
		c.catchUp(rival)
		from = max(from, c.model.FreeOrGoneFrom(&rival.Task), rival.changed, rival.offer.locked)
	}
	return from
}

// mayHoldBack reports whether a task may have waited behind its group at some time since start.
func (w *groupWatcher) mayHoldBack(c *Checker, t *task, start time.Duration) bool {
	if t.group == nil {
		return c.optionsUnknown(t)
	}
	f := w.get(t.group.name)
	return t.group.left || !w.knowsAll(c, f) || f.occupied >= start || len(w.rivals(c, t)) > 0
}

// evidence returns the tasks whose calls show that a task was not waiting behind its group.
func (w *groupWatcher) evidence(c *Checker, t *task) []*task {
	if t.group == nil {
		return nil
	}
	return append(w.rivals(c, t), c.stillLive(w.get(t.group.name).ahead)...)
}
