// The end of a lease is tried from both sides once nobody polls, since under load a
// rival takes a lapsed task before its holder can try it.

package agents

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// renewals is enough for a heartbeat that adds to the deadline to put it off by more than the usual offer_within.
const renewals = 4

// act is something that an agent does with a lease, to its end.
type act func(a *agent, ctx context.Context, held *lease)

// weighted is an act, with the weight that the mix gives to its kind.
type weighted struct {
	weight float64
	act    act
}

func inMix(acts ...weighted) (kept []act) {
	for _, candidate := range acts {
		if candidate.weight > 0 {
			kept = append(kept, candidate.act)
		}
	}
	return kept
}

// programme is a list of acts, each of which one lease is spent on.
type programme struct {
	acts  []act
	begun atomic.Int64
}

func (p *programme) over() bool { return int(p.begun.Load()) >= len(p.acts) }

// perform reports whether there was an act left.
func (p *programme) perform(ctx context.Context, a *agent, held *lease) bool {
	turn := int(p.begun.Add(1)) - 1
	if turn < len(p.acts) {
		p.acts[turn](a, ctx, held)
	}
	return turn < len(p.acts)
}

func (a *agent) goSilent(_ context.Context, held *lease) { a.abandon(held) }

func (a *agent) returnLapsed(ctx context.Context, held *lease) {
	a.abandon(held)
	a.haunt(ctx, held, a.absence(), holderOps)
}

// returnAtOnce also catches a lease that is only a little too long. Under load a poll beats any claim by id to a lapsed task, so it ends with one.
func (a *agent) returnAtOnce(ctx context.Context, held *lease) {
	a.abandon(held)
	a.haunt(ctx, held, a.apart(), holderOps)
	if a.config.Load.Mix.Reclaim > 0 && a.offers[fabric.OpClaim] && fabric.OutcomeOf(a.call.Err) == fabric.Refused {
		if again, granted := a.claimFor(held.Task, a.answered, false); granted {
			a.complete(&again, a.answered)
		}
	}
}

// renewOften spends half a lease on heartbeats, which set the deadline by code of their own.
func (a *agent) renewOften(ctx context.Context, held *lease) {
	for range renewals {
		due := a.answered + a.config.Profile.Lease/(2*renewals)
		if !a.offers[fabric.OpHeartbeat] || !a.sleepUntil(ctx, due) || a.present(fabric.OpHeartbeat, held, due) != fabric.OK {
			return
		}
	}
}

func afterRenewing(next act) act {
	return func(a *agent, ctx context.Context, held *lease) {
		a.renewOften(ctx, held)
		next(a, ctx, held)
	}
}

// awaitNearEnd is [agent.pause] until a lease is nearly over.
func (a *agent) awaitNearEnd(ctx context.Context, held *lease) (due time.Duration, onTime bool) {
	return a.pause(ctx, max(a.nearEnd(held), a.answered))
}

// justInTime makes a holder's call when the lease is nearly over.
func justInTime(op fabric.Op) act {
	return func(a *agent, ctx context.Context, held *lease) {
		due, _ := a.awaitNearEnd(ctx, held)
		if !a.offers[op] {
			a.complete(held, due)
		} else if a.present(op, held, due) == fabric.OK && op == fabric.OpHeartbeat {
			a.complete(held, a.answered)
		}
	}
}

// actLast spends a lease on an edge if it is among the first that outlast the load, and reports whether it did.
func (a *agent) actLast(ctx context.Context, held *lease) bool {
	return held.earliest >= a.config.Load.Duration() && a.lastActs.perform(ctx, a, held)
}

// planLastActs leaves half of the agents to their work, unless they are very few. A rival's last poll may spoil the first act, so it comes twice.
func planLastActs(m *Mix, pollers int) []act {
	const least = 3
	acts := inMix(
		weighted{m.Zombie, (*agent).returnLapsed}, weighted{m.Zombie, afterRenewing((*agent).returnAtOnce)}, weighted{m.Zombie, (*agent).returnAtOnce},
		weighted{m.Abandon, afterRenewing((*agent).goSilent)}, weighted{m.FinishLate, justInTime(fabric.OpHeartbeat)},
		weighted{m.FinishLate * m.Release, justInTime(fabric.OpRelease)}, weighted{m.FinishLate * float64(m.Fail), justInTime(fabric.OpFail)})
	return acts[:min(len(acts), max(pollers/2, least))]
}
