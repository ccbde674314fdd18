package agents

import (
	"context"
	"math"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

func (a *agent) finish(ctx context.Context, held *lease) {
	if due, kept := a.work(ctx, held, a.between(0.5, 1.5, a.config.Load.Work)); kept {
		a.complete(held, due)
	}
}

// finishLate leans on the whole lease, and half the time on a whole renewal.
func (a *agent) finishLate(ctx context.Context, held *lease) {
	length := a.config.Profile.Lease
	if a.offers[fabric.OpHeartbeat] && a.random.IntN(2) == 0 {
		due, onTime := a.pause(ctx, a.answered+length/2)
		if onTime && a.present(fabric.OpHeartbeat, held, due) == fabric.Refused {
			return
		}
	}
	due, _ := a.pause(ctx, a.nearEnd(held))
	a.complete(held, due)
}

// nearEnd draws a time at which a lease is nearly over, but must still be live.
func (a *agent) nearEnd(held *lease) time.Duration {
	return held.earliest - a.between(0.02, 0.15, a.config.Profile.Lease)
}

// quit works for up to the given time, and then releases or fails the task.
func (a *agent) quit(ctx context.Context, op fabric.Op, held *lease, longest time.Duration) {
	if !a.offers[op] {
		a.abandon(held)
	} else if due, kept := a.work(ctx, held, a.between(0, 1, longest)); kept {
		a.giveBack(op, held, due)
	}
}

func (a *agent) giveBack(op fabric.Op, held *lease, due time.Duration) {
	if !a.offers[op] {
		a.abandon(held)
	} else if a.present(op, held, due) == fabric.OK {
		a.spent = *held
		if op == fabric.OpFail {
			a.samples.note(sampleHeld, held.Task, 0)
		}
	}
}

// failingOp is release where there is no fail. That spends an attempt where grants do.
func (a *agent) failingOp() fabric.Op {
	if a.offers[fabric.OpFail] {
		return fabric.OpFail
	}
	return fabric.OpRelease
}

func (a *agent) abandon(held *lease) {
	a.samples.note(sampleOverdue, held.Task, a.surelyLapsed(held))
	a.background.reaper.expect(held.Task, held.latest)
}

// zombie lets the lease lapse. Where a lapsed lease lingers, it first tries it as
// the reaper comes, and does so again for as long as that renews it.
func (a *agent) zombie(ctx context.Context, held *lease) {
	a.abandon(held)
	for a.lingers() && a.random.IntN(8) > 0 && a.straggle(ctx, &a.background.reaper, held) {
		if held.earliest >= a.config.Load.Duration() {
			a.finish(ctx, held)
			return
		}
		a.abandon(held)
	}
	a.haunt(ctx, held, a.absence(), nil)
}

// holderOps are the calls that need a lease. A target may check it in some and not in others.
var holderOps = []fabric.Op{fabric.OpHeartbeat, fabric.OpRelease, fabric.OpFail, fabric.OpComplete}

// absence is anywhere from just after a lease is surely over, when nobody may
// have noticed it, to half a lease later, when a rival is at work.
func (a *agent) absence() time.Duration {
	return time.Duration(float64(a.config.Profile.Lease/2) * math.Pow(1000, -a.random.Float64()))
}

// haunt returns that long after a lease is surely over, and tries it.
func (a *agent) haunt(ctx context.Context, held *lease, absence time.Duration, further []fabric.Op) {
	due := max(a.surelyLapsed(held)+absence, a.answered)
	if !a.sleepUntil(ctx, due) {
		return
	}
	a.background.reaper.forget(held.Task)
	a.tryLost(held, due, further)
}

// tryLost draws a holder's call, and goes on to the further ones for as long as it is refused.
func (a *agent) tryLost(held *lease, due time.Duration, further []fabric.Op) {
	first := a.holderOp()
	outcome := a.present(first, held, due)
	for _, op := range further {
		if outcome == fabric.Refused && op != first && a.offers[op] {
			outcome = a.present(op, held, a.answered)
		}
	}
	if outcome == fabric.OK && a.call.Op == fabric.OpHeartbeat {
		a.complete(held, a.answered)
	}
}

// surelyLapsed is when even the checker, with its margins, knows the lease is over.
func (a *agent) surelyLapsed(held *lease) time.Duration {
	guarantees := a.config.Profile.Guarantees
	return held.latest + a.slack() + 2*guarantees.Tolerance + time.Millisecond
}

// slack is the target's expiry slack, or a guess where it promises none.
func (c *Cohort) slack() time.Duration {
	if slack := c.config.Profile.Guarantees.ExpirySlack; slack != fabric.Unbounded {
		return slack
	}
	return c.config.Profile.Lease / 2
}

// holderOp draws one of the calls that need a lease.
func (a *agent) holderOp() fabric.Op {
	ops := [...]fabric.Op{a.finishingOp(), fabric.OpHeartbeat, fabric.OpRelease, fabric.OpFail}
	if op := ops[pick(a.random, 1, 2, 1, min(float64(a.config.Load.Mix.Fail), 1))]; a.offers[op] {
		return op
	}
	return ops[0]
}

// finishingOp is release on a fixed list, whose items must not be used up.
func (a *agent) finishingOp() fabric.Op {
	if len(a.config.Profile.Items) > 0 {
		return fabric.OpRelease
	}
	return fabric.OpComplete
}

func (a *agent) complete(held *lease, due time.Duration) {
	op := a.finishingOp()
	if a.offers[op] && a.present(op, held, due) == fabric.OK {
		a.spent = *held
		a.samples.note(sampleFinished, held.Task, 0)
	}
}

// work spends time on a task and renews its lease on schedule. It returns when
// the work ended, and whether the agent still believes that it is the holder.
func (a *agent) work(ctx context.Context, held *lease, length time.Duration) (time.Duration, bool) {
	interval := a.config.Load.Heartbeat
	done := a.answered + length
	for beat := a.answered + interval; beat < done && a.offers[fabric.OpHeartbeat]; beat += interval {
		if due, onTime := a.pause(ctx, beat); !onTime {
			done = max(due, a.answered)
			a.noteOverwork(held, done)
			return done, true
		}
		if a.present(fabric.OpHeartbeat, held, beat) == fabric.Refused {
			a.noteOverwork(held, a.answered)
			return 0, false
		}
	}
	done, _ = a.pause(ctx, done)
	a.noteOverwork(held, done)
	return done, true
}

func (a *agent) noteOverwork(held *lease, until time.Duration) {
	if until > held.earliest {
		a.config.Recorder.Overworked(a.identity, held.Task, until-held.earliest)
	}
}

// longestWindDown bounds how long after the load the holders go on working.
const longestWindDown = 5 * time.Second

// pause waits until a time, or less if the load ends first. It returns when
// the next call is due, and whether the load is still on.
func (a *agent) pause(ctx context.Context, until time.Duration) (time.Duration, bool) {
	due, end := until, a.config.Load.Duration()
	if until <= a.answered {
		return until, ctx.Err() == nil && a.answered < end
	}
	if until > end {
		// Finishing together would be a burst that the scenario never asked for.
		due = min(until, max(end, a.config.Clock.Now())+a.between(0, 1, min(a.config.Load.Heartbeat, longestWindDown)))
	}
	if !a.sleepUntil(ctx, due) {
		return a.config.Clock.Now(), false
	}
	return due, until <= end
}
