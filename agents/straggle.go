package agents

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// background is what a cohort knows of the passes that a target may run.
type background struct {
	// reaper opens lapsed tasks, promoter opens delayed ones, and mover kills
	// those that lapse on their last attempt.
	reaper, promoter, mover passFinder
	// watchingMover says that an agent is reading a task until it dies, or that this was in vain.
	watchingMover atomic.Bool

	mutex sync.Mutex
	// grants counts those of each poisoned task.
	grants map[uint64]int
}

// poisonedAtOnce bounds the counts of tasks whose last grant went to another cohort.
const poisonedAtOnce = 4096

// lingers says that a lapsed lease may go on working, until something ends it.
func (c *Cohort) lingers() bool {
	promised := &c.config.Profile.Guarantees
	return promised.LateAccepted || promised.ExpirySlack > 0
}

// pollGap is the usual time between the polls of a cohort, half of whose agents are idle.
func (c *Cohort) pollGap() time.Duration {
	return max(2*c.config.Load.Poll/time.Duration(max(len(c.pollers), 1)), time.Millisecond)
}

// noteGrant learns from a grant of a task that was waiting for a pass.
func (a *agent) noteGrant(task fabric.Task) {
	for _, passes := range [...]*passFinder{&a.background.reaper, &a.background.promoter} {
		// A claim by id may take a task that no pass has opened yet.
		if since, waited := passes.forget(task); waited && (a.call.Op == fabric.OpClaimNext || len(a.config.Profile.Items) > 0) {
			passes.learn(since, a.answered)
		}
	}
}

// awaitPass waits until a pass may be about to write a task. It gives the pass no
// longer than the guarantees do.
func (a *agent) awaitPass(ctx context.Context, passes *passFinder, since time.Duration) (due time.Duration, awake bool) {
	likely := cmp.Or(a.slack(), a.config.Profile.Lease)
	limit := a.slack() + a.offerWait()
	from := max(since+min(passes.soonest(), limit), a.config.Clock.Now())
	if !a.sleepUntil(ctx, from) {
		return 0, false
	}
	due = max(min(passes.aim(a.random, since, from, likely), since+limit), from)
	return due, a.sleepUntil(ctx, due)
}

// straggle makes a holder's call as a pass is about to end its lapsed lease. It
// reports whether the call renewed the lease.
func (a *agent) straggle(ctx context.Context, passes *passFinder, held *lease) (renewed bool) {
	due, awake := a.awaitPass(ctx, passes, held.latest)
	// If this call frees the task, its next grant says nothing of the pass.
	passes.forget(held.Task)
	op := a.holderOp()
	if !awake || a.present(op, held, due) != fabric.OK {
		return false
	}
	if op == fabric.OpComplete {
		a.samples.note(sampleFinished, held.Task, 0)
		// If the pass makes it dead, and not open, then only a read will show it.
		if due, onTime := a.pause(ctx, a.answered+a.config.Load.Heartbeat); onTime && a.offers[fabric.OpGet] {
			a.ask(fabric.OpGet, held.Task, due)
		}
	}
	return op == fabric.OpHeartbeat
}

// reclaimUnderPass claims by id a task that a pass is about to open, if one is waiting.
func (a *agent) reclaimUnderPass(ctx context.Context, due time.Duration) (held lease, granted, tried bool) {
	if !a.offers[fabric.OpClaim] {
		return lease{}, false, false
	}
	for _, passes := range [...]*passFinder{&a.background.promoter, &a.background.reaper} {
		if target, found := passes.take(due); found && a.random.IntN(4) > 0 {
			if due, awake := a.awaitPass(ctx, passes, target.since); awake {
				held, granted = a.claimFor(target.task, due, false)
			}
			return held, granted, true
		}
	}
	return lease{}, false, false
}

// stragglesToDeath counts a grant of a poisoned task, and reports whether this is
// its last attempt and the holder is to let it lapse.
func (a *agent) stragglesToDeath(task fabric.Task) bool {
	promised, b := &a.config.Profile.Guarantees, &a.background
	if a.config.Load.Mix.Zombie == 0 || !a.lingers() || promised.AttemptsCount == fabric.CountFailures {
		return false
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.grants == nil || len(b.grants) >= poisonedAtOnce {
		b.grants = map[uint64]int{}
	}
	if b.grants[task.Key.Number]++; b.grants[task.Key.Number] < promised.Attempts {
		return false
	}
	delete(b.grants, task.Key.Number)
	return a.random.IntN(4) > 0
}

// lapseLastAttempt aims at the pass that moves dead letters, or finds out when it runs.
func (a *agent) lapseLastAttempt(ctx context.Context, held *lease) {
	b := &a.background
	if a.offers[fabric.OpGet] && a.random.IntN(2) == 0 && b.watchingMover.CompareAndSwap(false, true) {
		// A target that shows no death within its slack is not asked again.
		b.watchingMover.Store(!a.watchDeath(ctx, held))
	} else if a.straggle(ctx, &b.mover, held) {
		a.quit(ctx, a.failingOp(), held, a.config.Load.Work)
	}
}

// watchDeath reads a task until it is no longer claimed, since no claim will show that.
func (a *agent) watchDeath(ctx context.Context, held *lease) (seen bool) {
	mover, last := &a.background.mover, min(a.surelyLapsed(held), a.config.Load.Duration())
	for due := held.latest; due < last && a.sleepUntil(ctx, due); due = a.answered + 2*mover.blur {
		if a.ask(fabric.OpGet, held.Task, due) != fabric.OK {
			return true
		}
		if a.call.Answer.Status != fabric.StatusClaimed {
			mover.learn(held.latest, a.answered)
			return true
		}
	}
	return false
}
