package agents

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// A flooding agent skips one create in this many, so that tasks which come
// back after being abandoned do not pile up.
const floodDrainEvery = 16

// takeTurns is a poller's life: it polls until granted a task, and then behaves
// as the mix decides.
func (a *agent) takeTurns(ctx context.Context) {
	load := a.config.Load
	due := max(a.config.Clock.Now(), 0)
	if phase, _ := load.At(due); !phase.Floods() {
		due += a.between(0, 1, load.Poll)
	}
	for turn, end := 0, load.Duration(); due < end && a.sleepUntil(ctx, due); turn++ {
		if phase, _ := load.At(due); a.number < phase.Agents {
			due = a.takeTurn(ctx, due, phase.Floods(), turn)
		} else {
			due = a.nextPoll(due)
		}
	}
}

// takeTurn returns when the next turn is due.
func (a *agent) takeTurn(ctx context.Context, due time.Duration, flood bool, turn int) time.Duration {
	m := &a.config.Load.Mix
	holding := m.Finish + m.FinishLate + m.Release + m.Abandon + m.Disconnect + m.Zombie + float64(m.Fail)
	held := &a.turnsLease
	var granted, polled bool
	switch pick(a.random, holding, m.Reclaim, m.Audit) {
	case 1:
		*held, granted = a.reclaim(ctx, due)
	case 2:
		*held, granted = a.audit(due)
	default:
		if flood && turn%floodDrainEvery != floodDrainEvery-1 && len(a.config.Profile.Items) == 0 {
			a.fill(a.nextOrder(a.random), due)
			due = a.answered
		}
		*held, granted = a.claimAny(a.pollOptions(), due)
		polled = true
	}
	if granted {
		if polled || a.isPoisoned(held.Task) {
			a.behave(ctx, held)
		} else {
			a.finish(ctx, held)
		}
		// Its work was no wait for the target, so the next turn counts from now.
		next := a.config.Clock.Now()
		if !flood && len(a.config.Profile.Items) > 0 {
			// The items of a fixed list are never used up, so holders take a rest.
			next = max(next, a.nextPoll(due))
		}
		return next
	}
	if outcome := fabric.OutcomeOf(a.call.Err); flood && outcome != fabric.Failed && outcome != fabric.Unknown {
		return a.config.Clock.Now()
	}
	if a.call.Claim.Wait > 0 {
		// The wait was asked for, so it does not make the next poll late.
		return max(a.nextPoll(due), a.config.Clock.Now())
	}
	return a.nextPoll(due)
}

// nextPoll does not make up for missed polls, as real pollers do not.
func (a *agent) nextPoll(last time.Duration) time.Duration {
	poll := a.config.Load.Poll
	return max(last+a.between(0.75, 1.25, poll), a.config.Clock.Now()-poll)
}

func (a *agent) behave(ctx context.Context, held *lease) {
	m := &a.config.Load.Mix
	a.samples.note(sampleHeld, held.Task, 0)
	if a.actLast(ctx, held) {
		return
	}
	if a.isPoisoned(held.Task) {
		a.holdPoisoned(ctx, held)
		return
	}
	if a.actFirst(ctx, held) {
		return
	}
	switch pick(a.random, m.Finish, m.FinishLate, m.Release, m.Abandon, m.Disconnect, m.Zombie, float64(m.Fail)) {
	case 0:
		a.finish(ctx, held)
	case 1:
		a.finishLate(ctx, held)
	case 2:
		a.quit(ctx, fabric.OpRelease, held, a.config.Load.Work)
	case 3:
		a.abandon(held)
	case 4:
		a.disconnect()
		a.abandon(held)
	case 5:
		a.zombie(ctx, held)
	case 6:
		a.quit(ctx, fabric.OpFail, held, a.config.Load.Work)
	}
}
