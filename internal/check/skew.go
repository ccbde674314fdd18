// Where a fabric keeps time by the wall clock, what a step of that clock explains is
// the hazard clock_moved. Package model knows how much it explains.

package check

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

func (c *Checker) admitSkew(r *history.Record) {
	c.model.NoteSkew(r)
	// Even a fabric that times its leases by a monotonic clock may quote them by the wall.
	c.deadlines.stepped = max(c.deadlines.stepped, r.End)
	if !c.model.Promised.MonotonicClock {
		// A group may be kept in the order of its tasks' time stamps.
		c.groups.unsure = max(c.groups.unsure, model.Plus(r.End, r.By.Abs()))
	}
	c.remember(r, 0)
}

// findSkewed reports an answer that no fabric with a steady clock could have given.
func (c *Checker) findSkewed(e *ending) {
	t, k := e.task, e.call
	if len(c.model.Around.Skews) == 0 || !t.SettleSkew() {
		return
	}
	c.find(clockMoved, t, k, account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"The %s of %s by %s between %s and %s was answered %s, which fits only if a lease or a wait ended early or late by a clock that was off.",
		k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(k.End), k.Outcome)})
}

// unlessSkewed returns the hazard in place of an invariant that a clock which was off in the span may have broken.
func (c *Checker) unlessSkewed(broken kind, from, to time.Duration) kind {
	if c.model.SkewedBetween(from, to) {
		return clockMoved
	}
	return broken
}

// longestSkewWait is how long, after the last clock was set right, a task that it delays is waited for.
const longestSkewWait = 2 * time.Minute

// delayedUntil returns until when a clock that was off may hold the task up, and whether that is worth the wait.
func (c *Checker) delayedUntil(t *task) (until time.Duration, awaited bool) {
	until = c.model.DelayedUntil(&t.Task)
	return until, until <= max(model.Plus(c.model.SkewEnd(), longestSkewWait), c.model.Now)
}
