package soak

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/judge/settling"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
)

// hurriedSettling is what is left for draining after a SIGTERM.
const hurriedSettling = 3 * time.Second

// Settle finishes the tasks that the load left, so that each can be accounted for.
func (s *Soak) Settle() {
	j := s.open()
	if j == nil {
		return
	}
	s.settling.Do(func() {
		s.heal(s.group.life)
		if err := s.drain(j); err != nil {
			j.Abort("could not settle: " + s.redact(err.Error()))
		}
	})
}

func (s *Soak) drain(j *judge.Judge) error {
	life := s.group.life
	due, unresolved, err := j.BeginSettling(life)
	if !due {
		return err
	}
	ctx, cancel := context.WithCancel(life)
	defer cancel()
	defer s.group.AfterHurry(hurriedSettling, cancel)()

	began, terms := time.Now(), j.Terms()
	var coverage agents.Coverage
	err = s.group.host.Settle(ctx, s.id.Run, terms.Cohorts+1, func(settlers cohort.Workload, clock agents.Clock) (err error) {
		if preflight.TestsMemory(s.live()) && !j.Disturbed() {
			// The two readings can only be compared once nothing else may change a task.
			if err := waitUntil(ctx, func() bool { return clock.Now() > unresolved }); err != nil {
				return err
			}
			if err := s.testMemory(ctx, settlers); err != nil {
				return err
			}
		}
		// A known verdict is not worth a minute's wait for calls of unknown outcome, or for a staged case.
		decided := func() bool { return s.live().FailFast && j.Progress().Violations > 0 }
		tested := func(invariant string) agents.Extent {
			if decided() || s.group.Hurried() {
				return agents.Enough
			}
			return j.Tested(invariant)
		}
		unfinished := func(context.Context) (agents.Leftovers, error) {
			left, err := j.Unfinished(life, s.id.Run)
			if decided() {
				left.Unresolved = 0
			}
			return left, err
		}
		plan := agents.Settling{Unfinished: unfinished, Outage: time.Duration(s.live().MaxOutage), Tested: tested}
		if limit := s.live().Settle.Deadline.Of(terms.Profile.Lease); limit > 0 {
			plan.Deadline = clock.Now() + limit
		}
		coverage, err = settlers.Settle(ctx, plan)
		return err
	})
	if err != nil {
		return err
	}
	return j.EndSettling(life, settling.Covered(coverage, time.Since(began)))
}
