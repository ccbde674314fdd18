// The end of a lease is tried from both sides once nobody polls. Under load a rival takes a lapsed
// task before its holder can try it, and tasks that come back late look like a backlog.

package agents

import (
	"context"
	"slices"
	"sync"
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

func (a *agent) goSilent(_ context.Context, held *lease) { a.abandon(held) }

func (a *agent) returnLapsed(ctx context.Context, held *lease) {
	a.abandon(held)
	a.haunt(ctx, held, holderOps)
}

// afterRenewing spends half a lease on heartbeats first, since they set the deadline by code of their own.
func afterRenewing(next act) act {
	return func(a *agent, ctx context.Context, held *lease) {
		for range renewals {
			due := a.answered + a.config.Profile.Lease/(2*renewals)
			if !a.offers[fabric.OpHeartbeat] || !a.sleepUntil(ctx, due) || a.present(fabric.OpHeartbeat, held, due) != fabric.OK {
				break
			}
		}
		next(a, ctx, held)
	}
}

// justInTime makes a holder's call when the lease is nearly over.
func justInTime(op fabric.Op) act {
	return func(a *agent, ctx context.Context, held *lease) {
		due := max(a.nearEnd(held), a.answered)
		if !a.offers[op] || !a.sleepUntil(ctx, due) {
			a.complete(held, a.config.Clock.Now())
		} else if a.present(op, held, due) == fabric.OK && op == fabric.OpHeartbeat {
			a.complete(held, a.answered)
		}
	}
}

// actLast spends a lease on an edge if it is among the first that outlast the load, and reports whether it did.
func (a *agent) actLast(ctx context.Context, held *lease) bool {
	if held.earliest < a.config.Load.Duration() {
		return false
	}
	turn := int(a.outlasting.Add(1)) - 1
	if turn >= len(a.lastActs) {
		return false
	}
	a.lastActs[turn](a, ctx, held)
	return true
}

// planLastActs leaves half of the agents to their work, unless they are very few. A rival's last poll may spoil the first act, so it comes twice.
func planLastActs(m *Mix, pollers int) []act {
	const least = 3
	acts := inMix(
		weighted{m.Zombie, (*agent).returnLapsed}, weighted{m.Zombie, afterRenewing((*agent).returnLapsed)}, weighted{m.Zombie, (*agent).returnLapsed},
		weighted{m.Abandon, afterRenewing((*agent).goSilent)}, weighted{m.FinishLate, justInTime(fabric.OpHeartbeat)},
		weighted{m.FinishLate * m.Release, justInTime(fabric.OpRelease)}, weighted{m.FinishLate * float64(m.Fail), justInTime(fabric.OpFail)})
	return acts[:min(len(acts), max(pollers/2, least))]
}

// letLapse makes up for last acts that did not test all of expires.
func (s *settler) letLapse(ctx context.Context) {
	defer s.hangUp()
	s.perform(ctx, []act{(*agent).returnLapsed, afterRenewing((*agent).returnLapsed)}, func(a *agent) (lease, bool) { return a.obtain(s.config.Clock.Now()) })
}

// shouldFreeAlone reports whether reclaimable is in doubt, and can be decided.
func (s *settler) shouldFreeAlone(ctx context.Context) bool {
	return !s.cut && !s.expired(ctx) && len(s.config.Profile.Items) == 0 && s.canOutwait(s.lapseWait()) && s.plan.lacks("reclaimable")
}

// canOutwait reports whether there is time to stage a task that is free after the given wait, and to see it overdue.
func (s *settler) canOutwait(wait time.Duration) bool {
	return wait < s.plan.Deadline-s.config.Clock.Now()-s.config.Profile.Lease-s.offerWait()
}

// freeAlone frees a task in each way that the mix has, in an empty queue. There no other grant can excuse one that is late.
func (s *settler) freeAlone(ctx context.Context) {
	m := &s.config.Load.Mix
	givingBack := func(op fabric.Op) act {
		return func(a *agent, _ context.Context, held *lease) { a.giveBack(op, held, s.config.Clock.Now()) }
	}
	lapses, fails := m.Abandon+m.Disconnect+m.Zombie, float64(m.Fail)
	if !s.canOutwait(s.config.Profile.Guarantees.LongestBackoff()) {
		fails = 0
	}
	s.perform(ctx, inMix(
		weighted{lapses, (*agent).goSilent}, weighted{lapses, afterRenewing((*agent).goSilent)},
		weighted{m.Release, givingBack(fabric.OpRelease)}, weighted{fails, givingBack(fabric.OpFail)},
	), func(a *agent) (lease, bool) { return s.firstGrant(ctx, a) })
	if m.Delay > 0 {
		s.team[0].publish(fabric.CreateOptions{Delay: s.inSteps(s.config.Profile.Lease)}, s.config.Clock.Now())
	}
}

// perform gives each act an agent and a lease. All are claimed first, since a claim might take a task that an act has freed.
func (s *settler) perform(ctx context.Context, acts []act, obtain func(*agent) (lease, bool)) {
	for together := range slices.Chunk(acts, len(s.team)) {
		var acting sync.WaitGroup
		claimed := make(chan struct{})
		for i, do := range together {
			if held, granted := obtain(s.team[i]); granted {
				acting.Go(func() {
					<-claimed
					do(s.team[i], ctx, &held)
				})
			}
		}
		close(claimed)
		acting.Wait()
	}
}
