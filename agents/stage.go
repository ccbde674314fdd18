// Once the queue is empty, settling stages the cases that the load left untested.

package agents

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// stage takes what the drain left, and returns what is left after it.
func (s *settler) stage(ctx context.Context, left Leftovers) (_ Leftovers, err error) {
	m := &s.config.Load.Mix
	if m.Audit > 0 && s.config.Offers(fabric.OpInvalidate) && s.isQuiet(ctx, left) && !s.invalidateOpen() {
		left, err = s.drainAgain(ctx, left)
	}
	if err == nil && m.Zombie > 0 && s.wants(ctx, "expires") {
		s.perform(ctx, []act{(*agent).returnAtOnce, afterRenewing((*agent).returnAtOnce)})
		s.hangUp()
		left, err = s.drainAgain(ctx, left)
	}
	if err == nil && m.FinishLate > 0 && len(s.team) > 1 && s.config.Offers(fabric.OpHeartbeat) && s.wants(ctx, "exclusive") && !s.outlast(ctx) {
		left, err = s.drainAgain(ctx, left)
	}
	if err == nil && s.shouldHandOver(ctx, left) && !s.handOver(ctx) {
		left, err = s.drainAgain(ctx, left)
	}
	if err == nil && m.lapses() > 0 && len(s.config.Profile.Items) == 0 && s.wants(ctx, "reclaimable") {
		s.freeAlone(ctx)
		left, err = s.drainAgain(ctx, left)
	}
	return left, err
}

// wants reports whether to stage a case. Running out of time makes a run inconclusive, which only one with a wholly untested rule is anyway.
func (s *settler) wants(ctx context.Context, invariant string) bool {
	if s.cut || s.expired(ctx) {
		return false
	}
	extent := s.plan.extent(invariant)
	return extent == NotAtAll || extent == InPart && s.canOutwait(ctx, s.lapseWait())
}

// isQuiet reports whether the queue is empty, with time left for a case that waits for no lease.
func (s *settler) isQuiet(ctx context.Context, left Leftovers) bool {
	return !s.cut && !s.expired(ctx) && len(s.config.Profile.Items) == 0 && len(left.Tasks) == 0 && s.config.Clock.Now()+s.offerWait() < s.plan.Deadline
}

// invalidateOpen asks for a new task once that is invalidated. It reports whether it surely left no task behind.
func (s *settler) invalidateOpen() (tidy bool) {
	a := s.team[0]
	task, published := a.publish(fabric.CreateOptions{}, s.config.Clock.Now())
	if !published || !a.offers[fabric.OpInvalidate] || a.ask(fabric.OpInvalidate, task, a.answered) != fabric.OK {
		return false
	}
	held, granted := a.claimAny(fabric.ClaimOptions{}, a.answered)
	if !granted && a.offers[fabric.OpClaim] {
		held, granted = a.claimFor(task, a.answered, false)
	}
	if granted {
		a.finishOff(&held)
	}
	return !granted
}

// lapses is the weight of the behaviours that let a lease lapse.
func (m *Mix) lapses() float64 { return m.Abandon + m.Disconnect + m.Zombie }

// canOutwait reports whether there is time to stage a task that is free after the given wait, and to see it overdue.
func (s *settler) canOutwait(ctx context.Context, wait time.Duration) bool {
	return !s.expired(ctx) && wait < s.plan.Deadline-s.config.Clock.Now()-s.config.Profile.Lease-s.offerWait()
}

// outlast has a rival claim a task that only its renewals keep. It reports whether it surely left no task behind.
func (s *settler) outlast(ctx context.Context) (tidy bool) {
	holder, rival, created := s.team[0], s.team[1], s.created.Load()
	held, granted := s.firstGrant(ctx, holder)
	if !granted {
		return false
	}
	holder.renewOften(ctx, &held)
	if s.sleepUntil(ctx, held.earliest-s.config.Profile.Lease/5) {
		if taken, granted := rival.claimNow(held.Task); granted {
			rival.finishOff(&taken)
		}
		s.keepApart(ctx, rival)
	}
	holder.complete(&held, s.config.Clock.Now())
	return holder.call.Err == nil && s.created.Load() <= created+1
}

// freeAlone frees a task in each way that the mix has. In the empty queue, no other grant can excuse one that is late.
func (s *settler) freeAlone(ctx context.Context) {
	m := &s.config.Load.Mix
	givingBack := func(op fabric.Op) act {
		return func(a *agent, _ context.Context, held *lease) { a.giveBack(op, held, s.config.Clock.Now()) }
	}
	fails := 0.0
	if s.canOutwait(ctx, s.config.Profile.Guarantees.LongestBackoff()) {
		fails = float64(m.Fail)
	}
	s.perform(ctx, inMix(
		weighted{m.lapses(), (*agent).goSilent}, weighted{m.lapses(), afterRenewing((*agent).goSilent)},
		weighted{m.Release, givingBack(fabric.OpRelease)}, weighted{fails, givingBack(fabric.OpFail)}))
	if delay := s.inSteps(s.config.Profile.Lease); m.Delay > 0 && s.canOutwait(ctx, delay) {
		s.team[0].publish(fabric.CreateOptions{Delay: delay}, s.config.Clock.Now())
	}
}

// perform gives each act an agent and a lease; after the first, only while there is time. All are
// claimed first, since a claim might take a task that an act has freed.
func (s *settler) perform(ctx context.Context, acts []act) {
	atOnce, begun := len(s.team), false
	if items := len(s.config.Profile.Items); items > 0 {
		atOnce = min(atOnce, items)
	}
	for together := range slices.Chunk(acts, atOnce) {
		var acting sync.WaitGroup
		claimed := make(chan struct{})
		for i, do := range together {
			if begun && !s.canOutwait(ctx, s.lapseWait()) {
				break
			}
			begun = true
			if held, granted := s.firstGrant(ctx, s.team[i]); granted {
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
