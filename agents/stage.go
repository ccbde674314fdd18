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
	m, length, tidy := &s.config.Load.Mix, s.config.Profile.Lease, true
	if m.Zombie > 0 && s.hasTime(ctx, length+s.lapseWait()) && s.plan.lacks("expires") {
		s.perform(ctx, length+s.lapseWait(), []act{afterRenewing((*agent).returnAtOnce), (*agent).returnAtOnce})
		s.hangUp()
		tidy = false
	}
	if m.FinishLate > 0 && len(s.team) > 1 && s.config.Offers(fabric.OpHeartbeat) && s.hasTime(ctx, 2*length) && s.plan.lacks("exclusive") {
		tidy = s.outlast(ctx) && tidy
	}
	if s.shouldHandOver(ctx, left) {
		tidy = s.handOver(ctx) && tidy
	}
	if !tidy {
		left, err = s.drainAgain(ctx)
	}
	if err == nil && m.lapses() > 0 && len(s.config.Profile.Items) == 0 && s.hasTime(ctx, s.overdueAfter(s.lapseWait())) && s.plan.lacks("reclaimable") {
		s.freeAlone(ctx)
		return s.drainAgain(ctx)
	}
	return left, err
}

// lapses is the weight of the behaviours that let a lease lapse.
func (m *Mix) lapses() float64 { return m.Abandon + m.Disconnect + m.Zombie }

func (s *settler) hasTime(ctx context.Context, needed time.Duration) bool {
	return !s.cut && !s.expired(ctx) && needed < s.plan.Deadline-s.config.Clock.Now()
}

// overdueAfter is how long it takes to stage a task that is free after the given wait, and to see it overdue.
func (s *settler) overdueAfter(wait time.Duration) time.Duration {
	return min(wait, fabric.Unbounded/2) + s.config.Profile.Lease + s.offerWait()
}

// outlast has a rival claim a task that only its renewals keep. It reports whether it surely left no task behind.
func (s *settler) outlast(ctx context.Context) (tidy bool) {
	holder, rival, created := s.team[0], s.team[1], s.created.Load()
	held, granted := s.firstGrant(ctx, holder)
	if !granted {
		return false
	}
	holder.renewOften(ctx, &held)
	// Until it has connected, an agent does not know whether it can claim by id. The claim records a failure.
	_ = rival.connect()
	if s.sleepUntil(ctx, held.earliest-s.config.Profile.Lease/5) {
		if taken, granted := rival.claimFor(held.Task, s.config.Clock.Now(), false); granted {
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
	fails, needed := 0.0, s.overdueAfter(s.lapseWait())
	if withBackoff := s.overdueAfter(s.config.Profile.Guarantees.LongestBackoff()); s.hasTime(ctx, withBackoff) {
		fails = float64(m.Fail)
	}
	s.perform(ctx, needed, inMix(
		weighted{m.lapses(), (*agent).goSilent}, weighted{m.lapses(), afterRenewing((*agent).goSilent)},
		weighted{m.Release, givingBack(fabric.OpRelease)}, weighted{fails, givingBack(fabric.OpFail)}))
	if delay := s.inSteps(s.config.Profile.Lease); m.Delay > 0 && s.hasTime(ctx, s.overdueAfter(delay)) {
		s.team[0].publish(fabric.CreateOptions{Delay: delay}, s.config.Clock.Now())
	}
}

// perform gives each act an agent and a lease, while the time that it needs is left. All are
// claimed first, since a claim might take a task that an act has freed.
func (s *settler) perform(ctx context.Context, needed time.Duration, acts []act) {
	atOnce := len(s.team)
	if items := len(s.config.Profile.Items); items > 0 {
		atOnce = min(atOnce, items)
	}
	for together := range slices.Chunk(acts, atOnce) {
		var acting sync.WaitGroup
		claimed := make(chan struct{})
		for i, do := range together {
			if !s.hasTime(ctx, needed) {
				break
			}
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
