package agents

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// sparsePolls is how many polls span the wait for an offer when polls get lost.
const sparsePolls = 5

// drainUntilSettled finishes tasks until none is left, or those left should have
// been offered by now, whatever became of the calls of unknown outcome.
func (s *settler) drainUntilSettled(ctx context.Context, left Leftovers, unfinished func(context.Context) (Leftovers, error)) (_ Leftovers, err error) {
	if len(s.config.Profile.Items) > 0 {
		// The items of a fixed list are never finished.
		return Leftovers{}, nil
	}
	now := s.config.Clock.Now
	// lastActivity is when a task was last granted, or a call was last seen to be lost.
	lastActivity, read := now(), now()-s.config.Profile.Lease
	patience, empty := now()+s.lapseWait()+s.offerWait(), false
	for round := 0; ; round++ {
		began, drained, unresolved := now(), s.drained.Load(), left.Unresolved
		team := s.team
		if empty && s.losesPolls.Load() {
			team = team[:1]
		}
		empty = s.drain(ctx, team)
		progressed := s.drained.Load() > drained
		s.cut = !empty && (round == 0 || s.cut || s.failingSince.Load() != 0 || progressed)
		if left, err = unfinished(context.WithoutCancel(ctx)); err != nil || empty && len(left.Tasks) == 0 {
			return left, err
		}
		if progressed || left.Unresolved > unresolved {
			lastActivity = now()
		}
		// While there was a backlog to work through, nothing was being withheld.
		if progressed {
			patience = max(patience, now()+s.offerWait())
		}
		free := max(left.Unresolved, 0) + s.lapseWait()
		if empty && left.BackingOff == 0 && began > max(patience, free+s.offerWait())+s.roundEvery() {
			return left, nil
		}
		if began >= read+s.config.Profile.Lease {
			read = began
			s.each(ctx, slices.Values(left.Unadmitted), s.admitAgain)
			s.each(ctx, slices.Values(left.Tasks), s.checkUnoffered)
		}
		next := began + s.roundEvery()
		if s.losesPolls.Load() && now() > lastActivity+s.lapseWait()+s.offerWait() {
			// Each further poll may be lost too, and excuse the missing tasks anew.
			next = max(next, free+4*s.config.Profile.Guarantees.Tolerance+s.pollEvery())
		}
		if s.sleepUntil(ctx, min(next, s.plan.Deadline)); s.expired(ctx) {
			s.cut = s.cut || len(left.Tasks) > 0
			return left, nil
		}
	}
}

// drainAgain settles what a staged case has left. The tasks that were left before it have had their time.
func (s *settler) drainAgain(ctx context.Context, before Leftovers) (left Leftovers, err error) {
	if len(s.config.Profile.Items) > 0 {
		return before, nil
	}
	givenUp := map[fabric.Key]bool{}
	for _, task := range before.Tasks {
		givenUp[task.Key] = true
	}
	unfinished := func(ctx context.Context) (staged Leftovers, err error) {
		left, err = s.plan.Unfinished(ctx)
		staged = left
		staged.Tasks = slices.DeleteFunc(slices.Clone(left.Tasks), func(task fabric.Task) bool { return givenUp[task.Key] })
		return staged, err
	}
	staged, err := unfinished(context.WithoutCancel(ctx))
	if err == nil {
		_, err = s.drainUntilSettled(ctx, staged, unfinished)
	}
	return left, err
}

// roundEvery is the time between rounds of polls. A lost poll may have taken a
// task, which starts the wait again, so a target that loses them gets few.
func (s *settler) roundEvery() time.Duration {
	if s.losesPolls.Load() {
		return s.offerWait() / sparsePolls
	}
	return s.pollEvery()
}

// drain finishes tasks until none is offered, and reports whether the target
// said so itself.
func (s *settler) drain(ctx context.Context, team []*agent) bool {
	var draining sync.WaitGroup
	var sawEmpty atomic.Bool
	for _, a := range team {
		draining.Go(func() {
			for !s.expired(ctx) {
				held, granted := a.claimAny(fabric.ClaimOptions{}, s.config.Clock.Now())
				s.watch(a)
				if !granted {
					sawEmpty.CompareAndSwap(false, errors.Is(a.call.Err, fabric.ErrEmpty))
					s.losesPolls.CompareAndSwap(false, fabric.OutcomeOf(a.call.Err) == fabric.Unknown)
					return
				}
				a.finishOff(&held)
			}
		})
	}
	draining.Wait()
	return sawEmpty.Load()
}

// admitAgain makes good an admit that failed or got no answer.
func (s *settler) admitAgain(a *agent, task fabric.Task) {
	if a.connect() == nil && a.needsAdmit() && task.ID != "" {
		a.ask(fabric.OpAdmit, task, s.config.Clock.Now())
	}
}

// checkUnoffered goes after a task that has not been offered. Reading it settles
// calls of unknown outcome.
func (s *settler) checkUnoffered(a *agent, task fabric.Task) {
	if s.read(a, task); s.config.Profile.Guarantees.OfferWithin == fabric.Unbounded {
		// The fabric never promised to offer it, so asking for it hides nothing.
		s.takeByID(a, task)
	}
}
