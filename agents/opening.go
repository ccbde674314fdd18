// A cohort's first leases are spent on cases that the mix would seldom or never draw.

package agents

import (
	"context"

	"github.com/leasesoak/leasesoak/fabric"
)

// agentsPerFirstAct leaves most of the agents at work while the first acts go on.
const agentsPerFirstAct = 4

// actFirst spends a lease on the next of the first acts if an agent can be spared, and reports whether it did.
func (a *agent) actFirst(ctx context.Context, held *lease) bool {
	if a.firstActs.over() {
		return false
	}
	defer a.actingFirst.Add(-1)
	phase, _ := a.config.Load.At(a.answered)
	return int(a.actingFirst.Add(1))*agentsPerFirstAct*a.config.Cohorts <= phase.Agents && a.firstActs.perform(ctx, a, held)
}

// planFirstActs puts the shortest first, since they may have to take turns.
func (c *Cohort) planFirstActs() []act {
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
	if c.config.Position > 0 {
		// More of them, all at the start, could make one bad moment look like a call that mostly fails.
		invalidating = 0
	}
	return inMix(
		weighted{invalidating, (*agent).invalidateHeld},
		weighted{byID * m.FinishLate, claimedByID(justInTime(fabric.OpComplete))}, weighted{byID * m.Zombie, claimedByID((*agent).returnAtOnce)},
		weighted{renewing, (*agent).holdLong})
}

// holdLong keeps a task for several leases, as a long job would. Each renewal comes just in time.
func (a *agent) holdLong(ctx context.Context, held *lease) {
	due, onTime := a.awaitNearEnd(ctx, held)
	for renewed := 0; renewed < renewals && onTime && a.offers[fabric.OpHeartbeat]; renewed++ {
		if a.present(fabric.OpHeartbeat, held, due) == fabric.Refused {
			return
		}
		if a.config.Load.Mix.Audit > 0 {
			a.askIfOffered(fabric.OpGet, held.Task)
		}
		due, onTime = a.awaitNearEnd(ctx, held)
	}
	a.complete(held, due)
}

// claimedByID trades the lease for one that a claim by id grants, by code of its own.
func claimedByID(next act) act {
	return func(a *agent, ctx context.Context, held *lease) {
		a.complete(held, a.answered)
		const tries = 8
		for range tries {
			if fresh, granted := a.obtain(a.answered); granted {
				next(a, ctx, &fresh)
				return
			}
			// A refusal means that a poll got to the new task first.
			if fabric.OutcomeOf(a.call.Err) != fabric.Refused || ctx.Err() != nil {
				return
			}
		}
	}
}

// invalidateHeld leaves a task that must not come back when its lease lapses. A finished
// one is left to the races, since many a target harmlessly says ok to that.
func (a *agent) invalidateHeld(_ context.Context, held *lease) {
	a.askIfOffered(fabric.OpInvalidate, held.Task)
	a.tryLost(held, a.answered, holderOps)
	a.askIfOffered(fabric.OpGet, held.Task)
}

func (a *agent) askIfOffered(op fabric.Op, task fabric.Task) {
	if a.offers[op] {
		a.ask(op, task, a.answered)
	}
}
