package agents

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// shouldHandOver reports whether fenced is to be staged. A load seldom tries every kind of call against a
// successor, and with short work it may try none. So it always is, unless that could mean waiting for a lease.
func (s *settler) shouldHandOver(ctx context.Context, left Leftovers) bool {
	load, profile := &s.config.Load, &s.config.Profile
	g := &profile.Guarantees
	switch {
	case s.cut || s.expired(ctx) || load.Mix.Zombie+load.Mix.Audit+load.Races.Rate == 0:
		return false
	case len(s.team) < 2 || g.StaleAccepted || g.SharedHolders && !profile.Tokens || g.Attempts == 1 && g.AttemptsCount != fabric.CountFailures:
		// No successor could be told from the past holder, or there may be none.
		return false
	}
	return s.config.Offers(fabric.OpRelease) && s.isQuiet(ctx, left) || s.plan.extent("fenced") != Enough
}

// handOver has a past holder try each of its calls while its successor holds the task. It reports whether it surely left no task behind.
func (s *settler) handOver(ctx context.Context) (tidy bool) {
	past, next, created := s.team[0], s.team[1], s.created.Load()
	spent, granted := s.firstGrant(ctx, past)
	if !granted {
		return false
	}
	// An audit presents spent leases, but a short load may not get to each kind of call.
	audits := s.config.Load.Mix.Audit > 0
	if !past.offers[fabric.OpRelease] || past.present(fabric.OpRelease, &spent, past.answered) != fabric.OK {
		s.sleepUntil(ctx, min(past.surelyLapsed(&spent), s.plan.Deadline))
	} else if audits {
		s.trySpent(ctx, past, &spent, past)
	}
	held, granted := s.awaitGrant(ctx, next, spent.Task)
	if !granted {
		return false
	}
	s.trySpent(ctx, past, &spent, next)
	next.complete(&held, s.config.Clock.Now())
	if tidy = next.call.Err == nil && s.created.Load() <= created+1; tidy && audits {
		tidy = s.trySpent(ctx, next, &held, next)
	}
	return tidy
}

// trySpent makes each holder's call, between the last call of an agent and whatever comes next. It reports whether all were refused.
func (s *settler) trySpent(ctx context.Context, a *agent, spent *lease, after *agent) (refused bool) {
	s.keepApart(ctx, after)
	defer s.keepApart(ctx, a)
	refused = true
	for _, op := range holderOps {
		if a.offers[op] {
			outcome := a.present(op, spent, s.config.Clock.Now())
			if refused = refused && outcome == fabric.Refused; outcome == fabric.OK {
				break
			}
		}
	}
	return refused
}

// apart is enough for two times not to seem to overlap, though recorded times are widened by the clock's error.
func (c *Cohort) apart() time.Duration { return min(c.config.Profile.Lease/20, 50*time.Millisecond) }

func (s *settler) keepApart(ctx context.Context, a *agent) { s.sleepUntil(ctx, a.answered+s.apart()) }

// firstGrant claims a new task, or any free item of a fixed list.
func (s *settler) firstGrant(ctx context.Context, a *agent) (held lease, granted bool) {
	if len(s.config.Profile.Items) > 0 {
		s.keepTrying(ctx, a, func() bool {
			held, granted = a.claimAny(fabric.ClaimOptions{}, s.config.Clock.Now())
			return granted
		})
		return held, granted
	}
	var task fabric.Task
	if !s.keepTrying(ctx, a, func() (published bool) {
		task, published = a.publish(fabric.CreateOptions{}, s.config.Clock.Now())
		return published
	}) {
		return lease{}, false
	}
	return s.awaitGrant(ctx, a, task)
}

// awaitGrant claims until it gets the task, and finishes any other that comes first.
func (s *settler) awaitGrant(ctx context.Context, a *agent, task fabric.Task) (held lease, granted bool) {
	granted = s.keepTrying(ctx, a, func() (got bool) {
		if held, got = a.claimNow(task); got && held.Task.Key != task.Key {
			a.finishOff(&held)
			return false
		}
		return got
	})
	return held, granted
}

// claimNow connects first, since until then an agent does not know whether it can claim by id. The claim records a failure.
func (a *agent) claimNow(task fabric.Task) (lease, bool) {
	_ = a.connect()
	return a.claimFor(task, a.config.Clock.Now(), false)
}

// keepTrying goes on for as long as a task that a lost claim took may stay away.
func (s *settler) keepTrying(ctx context.Context, a *agent, try func() bool) bool {
	for until := s.config.Clock.Now() + s.lapseWait() + s.offerWait(); !s.expired(ctx) && s.config.Clock.Now() < until; {
		done := try()
		if s.watch(a); done {
			return true
		}
		s.sleepUntil(ctx, a.answered+s.pollEvery())
	}
	return false
}
