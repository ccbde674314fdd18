// What a run asks of the checker while it goes on.

package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Stats is the checker's state at a glance.
type Stats struct {
	// Backlog counts the tasks that wait for a claim, and Held those under a lease.
	// A task that may be waiting out its delay or backoff is in neither.
	Backlog, Held int
	Violations    uint64
}

// Stats returns the current counts. It looks only at the tasks that may have changed since it last did.
func (c *Checker) Stats() Stats {
	c.flush()
	var stats Stats
	for k := range invariantCount {
		stats.Violations += c.findings.of[k].found
	}
	if c.jobs != nil {
		stats.Backlog, stats.Held = c.jobs.Counts()
		return stats
	}
	for l := range c.tasks.listings {
		expiry, due := l.expiry, l.due
		if t := l.task; expiry == unlooked {
			if expiry, due = t.expiry, t.DueBy(); c.mayBeGone(t) {
				due = model.Forever
			}
			if t.pending == 0 && !t.SpentByLostClaims() {
				l.expiry, l.due = expiry, due
			}
		}
		switch {
		case expiry > c.reached:
			stats.Held++
		case due <= c.reached && due != model.Forever:
			stats.Backlog++
		}
	}
	c.tasks.era++
	return stats
}

// Followed returns how many tasks are kept in full, which is what memory goes by.
func (c *Checker) Followed() int {
	c.flush()
	return c.tasks.size()
}

// Task is a task as the history and the target name it.
type Task struct {
	ID         history.TaskID
	TargetTask string
	// Doubtful says that the task may be finished already, or has been reported
	// as lost or unoffered, so that waiting for it may be in vain.
	Doubtful bool
	// BacksOff says that it may wait for any length of time, since max_backoff is unbounded.
	BacksOff bool
	// MayNeedAdmit says that no admit of it is known to have taken effect.
	MayNeedAdmit bool
}

// Unfinished lists, by id, the tasks that exist and are not known to be finished.
func (c *Checker) Unfinished() []Task {
	c.flush()
	var tasks []Task
	if c.jobs != nil {
		unfinished, _ := c.jobs.Unfinished()
		for _, job := range unfinished {
			tasks = append(tasks, Task{ID: job.ID, Doubtful: job.Overdue, BacksOff: job.Unbounded})
		}
		return tasks
	}
	for t := range c.tasks.all {
		if c.awaited(t) {
			_, awaited := c.delayedUntil(t)
			doubtful := !awaited || c.mayBeGone(t) || c.model.Around.GapEnd >= t.Seen
			tasks = append(tasks, Task{t.id, t.log.Target, doubtful, !doubtful && t.DueBy() == model.Forever, t.Statuses().Has(fabric.StatusProposed)})
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Compare(a.ID, b.ID) })
	return tasks
}

// Unresolved returns the time until which something of unknown effect may still
// change a task that is waited for: a call that got no answer, a gap, a fault, or
// the end of its delay or backoff.
func (c *Checker) Unresolved() time.Duration {
	if c.flush(); c.jobs != nil {
		_, until := c.jobs.Unfinished()
		return until
	}
	until, around := model.Never, &c.model.Around
	for t := range c.tasks.all {
		if c.awaited(t) && !t.offer.reported {
			until = max(until, around.ChangesUntil, around.FaultEnd, t.changed, c.model.UnresolvedUntil(&t.Task))
			if due := t.DueBy(); due != model.Forever {
				until = max(until, due)
			}
			if delayed, awaited := c.delayedUntil(t); awaited {
				until = max(until, delayed)
			}
		}
	}
	return until
}
