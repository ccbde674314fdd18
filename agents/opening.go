// A cohort's first leases are spent on cases that the mix would seldom or never draw.

package agents

import (
	"context"

	"github.com/leasesoak/leasesoak/fabric"
)

// planFirstActs has none for a cohort that is too small to spare an agent.
func (c *Cohort) planFirstActs() []act {
	const fewestPollers = 4
	if len(c.pollers) < fewestPollers {
		return nil
	}
	m := &c.config.Load.Mix
	with := func(op fabric.Op, weight float64) float64 {
		if !c.config.Offers(op) {
			return 0
		}
		return weight
	}
	renewing := with(fabric.OpHeartbeat, m.FinishLate)
	if len(c.config.Profile.Items) > 0 {
		// Every claim is by id here, and no item can be spared for long.
		return inMix(weighted{renewing, justInTime(fabric.OpHeartbeat)})
	}
	invalidating, byID := with(fabric.OpInvalidate, m.Audit), with(fabric.OpClaim, m.Reclaim+m.Audit)
	return inMix(
		weighted{renewing, (*agent).holdLong}, weighted{invalidating, (*agent).invalidateHeld}, weighted{invalidating, (*agent).invalidateOthers},
		weighted{byID * m.FinishLate, claimedByID(justInTime(fabric.OpComplete))}, weighted{byID * m.Zombie, claimedByID((*agent).returnAtOnce)})
}

// holdLong keeps a task for several leases, as a long job would. Each renewal comes just in time.
func (a *agent) holdLong(ctx context.Context, held *lease) {
	due, onTime := a.pause(ctx, max(a.nearEnd(held), a.answered))
	for renewed := 0; renewed < renewals && onTime && a.offers[fabric.OpHeartbeat]; renewed++ {
		if a.present(fabric.OpHeartbeat, held, due) == fabric.Refused {
			return
		}
		due, onTime = a.pause(ctx, max(a.nearEnd(held), a.answered))
	}
	a.complete(held, due)
}

// claimedByID trades the lease for one that a claim by id grants, by code of its own.
func claimedByID(next act) act {
	return func(a *agent, ctx context.Context, held *lease) {
		a.complete(held, a.answered)
		const tries = 8
		for range tries {
			fresh, granted := a.obtain(a.answered)
			if granted {
				next(a, ctx, &fresh)
			}
			// A refusal means that a poll got to the new task first.
			if granted || fabric.OutcomeOf(a.call.Err) != fabric.Refused || ctx.Err() != nil {
				return
			}
		}
	}
}

// invalidateHeld leaves a task that must not come back when its lease lapses.
func (a *agent) invalidateHeld(_ context.Context, held *lease) {
	a.invalidate(held.Task)
	a.tryLost(held, a.answered, holderOps)
}

// invalidateOthers tries that call on a task that is completed, and on one that is open.
func (a *agent) invalidateOthers(_ context.Context, held *lease) {
	a.complete(held, a.answered)
	a.invalidate(held.Task)
	if task, published := a.publish(fabric.CreateOptions{}, a.answered); published {
		a.invalidate(task)
		if again, granted := a.claimFor(task, a.answered, false); granted {
			a.complete(&again, a.answered)
		}
	}
}

func (a *agent) invalidate(task fabric.Task) {
	if a.offers[fabric.OpInvalidate] {
		a.ask(fabric.OpInvalidate, task, a.answered)
	}
}
