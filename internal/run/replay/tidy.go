package replay

import (
	"context"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
)

// tidy finishes what a try has left, so that the next finds the queue empty.
func (t *try) tidy(ctx context.Context) {
	var left []fabric.Task
	for _, task := range t.tasks {
		left = append(left, task)
	}
	for _, held := range slices.Backward(t.held) {
		if !t.finished[held.Task.Key] && t.complete(held.by, held.Lease) {
			t.finished[held.Task.Key] = true
		}
	}
	patience := t.patience()
	for _, step := range t.script {
		patience += step.Delay.Of(t.terms.Profile.Lease)
	}
	t.clear(ctx, slices.DeleteFunc(left, func(task fabric.Task) bool { return t.finished[task.Key] }), t.polls(t.script), patience)
}

// patience is how long a task that is held, or backs off, is waited for. One that
// comes later still costs only the try that meets it.
func (q *queue) patience() time.Duration {
	lease, promised := q.terms.Profile.Lease, q.terms.Header.Guarantees
	return lease + min(promised.ExpirySlack, lease) + min(promised.LongestBackoff(), lease)
}

// clear finishes tasks by any means that the target has. It polls only if the lane has the queue to itself.
func (l *lane) clear(ctx context.Context, left []fabric.Task, mayPoll bool, patience time.Duration) {
	for until := l.clock.Now() + patience; len(left) > 0; {
		left = slices.DeleteFunc(left, l.clearByID)
		for mayPoll && len(left) > 0 {
			finished := l.take(agents.Call{Op: fabric.OpClaimNext})
			before := len(left)
			left = slices.DeleteFunc(left, func(task fabric.Task) bool {
				return slices.ContainsFunc(finished, func(done fabric.Task) bool { return done.Key == task.Key })
			})
			if len(left) == before {
				break
			}
		}
		if len(left) == 0 || l.clock.Now() > until || l.halted() != nil || !l.sleepUntil(ctx, l.clock.Now()+l.terms.Profile.Lease/10) {
			return
		}
	}
}

// clearByID reports whether the task is now out of the way.
func (l *lane) clearByID(task fabric.Task) bool {
	ask := func(op fabric.Op) (agents.Call, bool) {
		if !l.offers(op) {
			return agents.Call{}, false
		}
		call := l.aside(l.actor(0), agents.Call{Op: op, Task: task})
		return call, call.Err == nil
	}
	if _, done := ask(fabric.OpInvalidate); done {
		return true
	}
	if read, answered := ask(fabric.OpGet); answered && !slices.Contains([]fabric.Status{fabric.StatusProposed, fabric.StatusOpen, fabric.StatusClaimed}, read.Answer.Status) {
		return true
	}
	if l.needsAdmit() {
		ask(fabric.OpAdmit)
	}
	return l.offers(fabric.OpClaim) && len(l.take(agents.Call{Op: fabric.OpClaim, Task: task})) > 0
}
