package agents

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Settling says how a run ends.
type Settling struct {
	// Unfinished returns the tasks not known to be finished, going by every
	// call recorded so far.
	Unfinished func(ctx context.Context) ([]fabric.Task, error)
	// Unresolved is when the last call of unknown outcome can have taken effect.
	Unresolved time.Duration
	// Deadline is when to stop in any case. Zero follows from the guarantees.
	Deadline time.Duration
	// Outage is how long the target may give no answer.
	Outage time.Duration
	// TestExpiry first lets a few leases lapse with nobody polling, for a run in
	// which rivals always got to a lapsed task before its holder did.
	TestExpiry bool
}

// Coverage is how much settling accounted for.
type Coverage struct {
	// Drained tasks were claimed and finished, ReadBack ones read, and
	// Unaccounted ones were still unfinished at the end.
	Drained, ReadBack, Unaccounted int
	// Cut says that time ran out before the target said it had nothing left.
	Cut bool
}

const (
	settlers = 16
	// backlogAllowance is the time for draining a backlog, beyond the wait for leases.
	backlogAllowance = time.Minute
)

type settler struct {
	*Cohort
	plan              Settling
	team              []*agent
	drained, readBack atomic.Int64
	// failingSince is when the first call since the last answer was sent, or zero.
	failingSince atomic.Int64
	// cut is whether the target's last word was anything but that it had nothing left.
	cut bool
}

// Settle drains the queue once the load is over, waits for the leases left to
// lapse, reads back what does not reappear, and leaves nothing claimable.
func (c *Cohort) Settle(ctx context.Context, plan Settling) (Coverage, error) {
	if plan.TestExpiry && c.config.Load.Mix.Zombie > 0 {
		c.letLapse(ctx)
	}
	now := c.config.Clock.Now()
	// A task still missing by then has been withheld for longer than promised.
	patience := max(now, plan.Unresolved) + c.config.Profile.Lease + c.slack() + c.offerWait()
	if plan.Deadline == 0 {
		plan.Deadline = patience + backlogAllowance
	}
	s := c.newSettler(plan)
	defer s.hangUp()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.halted, cancel)()

	left, err := s.drainUntil(ctx, patience)
	coverage := Coverage{Unaccounted: len(left), Cut: s.cut}
	if err == nil && ctx.Err() == nil {
		s.each(ctx, slices.Values(append(left, s.unlisted(ctx, left)...)), s.clear)
	}
	coverage.Drained, coverage.ReadBack = int(s.drained.Load()), int(s.readBack.Load())
	if c.halted.Err() != nil {
		err = context.Cause(c.halted)
	}
	return coverage, err
}

func (c *Cohort) letLapse(ctx context.Context) {
	var lapsing sync.WaitGroup
	for lane := range lastZombies {
		a := c.hire(lane)
		lapsing.Go(func() {
			defer a.hangUp()
			if held, granted := a.obtain(c.config.Clock.Now()); granted {
				a.zombie(ctx, &held)
			}
		})
	}
	lapsing.Wait()
}

// ReadBack reads each task and passes on what the target said, from several
// goroutines at once. Tasks that could not be read are passed over.
func (c *Cohort) ReadBack(ctx context.Context, tasks iter.Seq[fabric.Task], outage time.Duration, read func(fabric.Task, fabric.Status)) error {
	s := c.newSettler(Settling{Deadline: fabric.Unbounded, Outage: outage})
	defer s.hangUp()
	s.each(ctx, tasks, func(a *agent, task fabric.Task) {
		for s.read(a, task) == 0 && (a.client == nil || a.offers[fabric.OpGet]) && !s.expired(ctx) {
			s.sleepUntil(ctx, a.answered+s.pollEvery())
		}
		if a.call.Op == fabric.OpGet && a.call.Err == nil {
			read(task, a.call.Answer.Status)
		}
	})
	return errors.Join(context.Cause(c.halted), ctx.Err())
}

func (c *Cohort) newSettler(plan Settling) *settler {
	s := &settler{Cohort: c, plan: plan}
	for lane := range min(settlers, max(c.config.Load.peakAgents(), 1)) {
		s.team = append(s.team, c.hire(lane))
	}
	return s
}

func (s *settler) hangUp() {
	for _, member := range s.team {
		member.hangUp()
	}
}

// offerWait is how long claimers must find nothing for a free task to be overdue.
func (c *Cohort) offerWait() time.Duration {
	lease, guarantees := c.config.Profile.Lease, c.config.Profile.Guarantees
	offer := guarantees.OfferWithin
	if offer == 0 || offer == fabric.Unbounded {
		offer = 2 * lease
	}
	return offer + 4*guarantees.Tolerance + lease/2
}

func (s *settler) pollEvery() time.Duration {
	return min(s.config.Profile.Lease/10, time.Second)
}

func (s *settler) expired(ctx context.Context) bool {
	return ctx.Err() != nil || s.halted.Err() != nil || s.config.Clock.Now() >= s.plan.Deadline
}

// drainUntil returns the tasks that are still unfinished when patience runs out.
func (s *settler) drainUntil(ctx context.Context, patience time.Duration) ([]fabric.Task, error) {
	if len(s.config.Profile.Items) > 0 {
		return nil, nil
	}
	for round := 0; ; round++ {
		began := s.config.Clock.Now()
		drained := s.drained.Load()
		empty := s.drain(ctx)
		s.cut = !empty && (round == 0 || s.cut || s.failingSince.Load() != 0 || s.drained.Load() > drained)
		// While there was a backlog to work through, nothing was being withheld.
		if s.drained.Load() > drained {
			patience = max(patience, s.config.Clock.Now()+s.offerWait())
		}
		left, err := s.plan.Unfinished(context.WithoutCancel(ctx))
		if err != nil || empty && (len(left) == 0 || began > patience) || s.expired(ctx) {
			return left, err
		}
		// Reading settles calls of unknown outcome, and finds tasks never admitted.
		if round%10 == 0 {
			s.each(ctx, slices.Values(left), func(a *agent, task fabric.Task) {
				if s.read(a, task) == fabric.StatusProposed && a.needsAdmit() {
					a.send(Call{Op: fabric.OpAdmit, Task: task}, a.answered)
				}
			})
		}
		if s.sleepUntil(ctx, began+s.pollEvery()); s.expired(ctx) {
			return left, nil
		}
	}
}

// drain finishes tasks until none is offered, and reports whether the target
// said so itself.
func (s *settler) drain(ctx context.Context) bool {
	var draining sync.WaitGroup
	var sawEmpty atomic.Bool
	for _, a := range s.team {
		draining.Go(func() {
			for !s.expired(ctx) {
				held, granted := a.claimAny(s.config.Clock.Now())
				s.watch(a)
				if !granted {
					sawEmpty.CompareAndSwap(false, errors.Is(a.call.Err, fabric.ErrEmpty))
					return
				}
				s.finishOff(a, &held)
			}
		})
	}
	draining.Wait()
	return sawEmpty.Load()
}

func (s *settler) finishOff(a *agent, held *lease) {
	if a.complete(held, a.answered); a.call.Err == nil {
		s.drained.Add(1)
	}
}

// watch ends settling if the target has been silent for too long.
func (s *settler) watch(a *agent) {
	if outcome := fabric.OutcomeOf(a.call.Err); outcome != fabric.Failed && outcome != fabric.Unknown {
		s.failingSince.Store(0)
		return
	}
	s.failingSince.CompareAndSwap(0, int64(a.sent))
	if since := time.Duration(s.failingSince.Load()); since != 0 && a.answered-since > s.plan.Outage {
		s.halt(fmt.Errorf("the target gave no answer for %v while settling: %w", s.plan.Outage, a.call.Err))
	}
}

// read returns zero if the task could not be read.
func (s *settler) read(a *agent, task fabric.Task) fabric.Status {
	if a.connect() == nil && !a.offers[fabric.OpGet] || task.ID == "" {
		return 0
	}
	outcome := a.send(Call{Op: fabric.OpGet, Task: task}, s.config.Clock.Now())
	if s.watch(a); outcome != fabric.OK {
		return 0
	}
	s.readBack.Add(1)
	return a.call.Answer.Status
}

// clear makes a last attempt on a task that was never offered, and then takes
// it out of the next run's way.
func (s *settler) clear(a *agent, task fabric.Task) {
	switch s.read(a, task) {
	case fabric.StatusCompleted, fabric.StatusInvalidated, fabric.StatusMissing:
		return
	case fabric.StatusProposed, fabric.StatusOpen, fabric.StatusClaimed:
	}
	if task.ID != "" && a.offers[fabric.OpClaim] {
		if held, granted := a.claimFor(task, s.config.Clock.Now(), false); granted {
			s.finishOff(a, &held)
			return
		}
	}
	if task.ID != "" && a.offers[fabric.OpInvalidate] {
		a.send(Call{Op: fabric.OpInvalidate, Task: task}, s.config.Clock.Now())
	}
}

// unlisted returns the run's tasks that the target lists beyond the known ones:
// those whose create was never answered, and any that nobody created.
func (s *settler) unlisted(ctx context.Context, known []fabric.Task) []fabric.Task {
	lister, canList := s.team[0].client.(fabric.Lister)
	if !canList {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Load.Timeout)
	defer cancel()
	// Listing only widens the sweep, so a target that cannot list loses nothing else.
	listed, _ := lister.List(ctx)
	seen := map[fabric.Key]bool{}
	for _, task := range known {
		seen[task.Key] = true
	}
	var extra []fabric.Task
	for _, answer := range listed {
		if s.isOurs(answer.Task.Key) && !seen[answer.Task.Key] {
			extra = append(extra, answer.Task)
		}
	}
	return extra
}

// each shares the tasks out among the team.
func (s *settler) each(ctx context.Context, tasks iter.Seq[fabric.Task], visit func(*agent, fabric.Task)) {
	queue := make(chan fabric.Task)
	var visiting sync.WaitGroup
	for _, a := range s.team {
		visiting.Go(func() {
			for task := range queue {
				visit(a, task)
			}
		})
	}
	for task := range tasks {
		if s.expired(ctx) {
			break
		}
		queue <- task
	}
	close(queue)
	visiting.Wait()
}
