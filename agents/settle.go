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
	// Unfinished goes by every call recorded so far.
	Unfinished func(ctx context.Context) (Leftovers, error)
	// Deadline is when to stop in any case. Zero follows from the guarantees.
	Deadline time.Duration
	// Outage is how long the target may give no answer.
	Outage time.Duration
	// Tested says how far the run has put an invariant to the test. Settling stages
	// what is missing, if it knows how. It may be nil.
	Tested func(invariant string) Extent
}

// Extent is how much of an invariant has been tested.
type Extent int

// The extents. An invariant that does not apply, or that is broken, needs no more.
const (
	Enough Extent = iota
	InPart
	NotAtAll
)

func (p Settling) extent(invariant string) Extent {
	if p.Tested == nil {
		return Enough
	}
	return p.Tested(invariant)
}

// Leftovers are the tasks not known to be finished.
type Leftovers struct {
	Tasks []fabric.Task
	// Unadmitted are those of them that may still wait for an admit.
	Unadmitted []fabric.Task
	// Undecided is how many of them a call may have finished, or a violation names.
	Undecided int
	// BackingOff is how many may be waiting out a backoff that has no known end.
	BackingOff int
	// Unresolved is until when a call of unknown outcome may still change one.
	Unresolved time.Duration
}

// Coverage is how much settling accounted for.
type Coverage struct {
	// Drained tasks were claimed and finished, ReadBack ones read, and
	// Unaccounted ones were still unfinished at the end.
	Drained, ReadBack, Unaccounted int
	// Undecided and BackingOff are those of the last [Leftovers].
	Undecided, BackingOff int
	// Cut says that time ran out while there were still tasks to wait for.
	Cut bool
}

const (
	settlers = 16
	// backlogAllowance is the time for draining a backlog, beyond the wait for leases.
	backlogAllowance = time.Minute
)

type settler struct {
	*Cohort
	plan     Settling
	team     []*agent
	readBack atomic.Int64
	// failingSince is when the first call since the last answer was sent, or zero.
	failingSince atomic.Int64
	// cut becomes [Coverage.Cut].
	cut bool
	// losesPolls says that one of the team's own polls had an unknown outcome.
	losesPolls atomic.Bool
}

// Settle drains the queue once the load is over, waits for the leases left to
// lapse, reads back what does not reappear, and leaves nothing claimable.
func (c *Cohort) Settle(ctx context.Context, plan Settling) (Coverage, error) {
	c.settling = true
	c.drained.Store(0)
	if c.config.Load.SettlesQuickly {
		plan.Tested = nil
	}
	s := c.newSettler(plan)
	defer s.hangUp()
	if c.config.Profile.FixedBatch > 0 {
		s.fillBatch(ctx)
	}
	left, err := plan.Unfinished(context.WithoutCancel(ctx))
	if err != nil {
		return Coverage{}, err
	}
	if plan.Deadline == 0 {
		// There is time to outwait the load's unknown calls, and then one of settling's own.
		outwait := c.lapseWait() + c.offerWait()
		s.plan.Deadline = max(c.config.Clock.Now(), left.Unresolved) + 2*outwait + c.config.Profile.Guarantees.Lifetime() + backlogAllowance
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.halted, cancel)()

	// After the drain, a claim that names no task gets the one that is staged.
	if left, err = s.drainUntilSettled(ctx, left, plan.Unfinished); err == nil {
		left, err = s.stage(ctx, left)
	}
	coverage := Coverage{Unaccounted: len(left.Tasks), Undecided: left.Undecided, BackingOff: left.BackingOff, Cut: s.cut}
	if err == nil && ctx.Err() == nil {
		s.each(ctx, slices.Values(append(left.Tasks, s.unlisted(ctx, left.Tasks)...)), s.clear)
	}
	coverage.Drained, coverage.ReadBack = int(s.drained.Load()), int(s.readBack.Load())
	if c.halted.Err() != nil {
		err = context.Cause(c.halted)
	}
	return coverage, err
}

// fillBatch claims from more tasks than a batch holds. A load whose agents keep up
// never has that many free, and so would leave a fixed batch's limit untested.
func (s *settler) fillBatch(ctx context.Context) {
	a := s.team[0]
	for range s.config.Profile.FixedBatch + 1 {
		if _, published := a.publish(fabric.CreateOptions{}, s.config.Clock.Now()); !published || ctx.Err() != nil {
			return
		}
	}
	if held, granted := a.claimAny(fabric.ClaimOptions{}, s.config.Clock.Now()); granted {
		a.finishOff(&held)
	}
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
	// They take the first pollers' numbers, so that their credentials differ wherever those did.
	for number := range min(settlers, max(c.config.Load.PeakAgents(), 1)) {
		s.team = append(s.team, c.newAgent(len(c.pollers)+int(c.added.Add(1))-1, number))
	}
	return s
}

func (s *settler) hangUp() {
	for _, member := range s.team {
		member.hangUp()
	}
}

// lapseWait is how long a lease that starts now may last.
func (c *Cohort) lapseWait() time.Duration { return c.config.Profile.Lease + c.slack() }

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

func (a *agent) finishOff(held *lease) {
	if a.complete(held, a.answered); a.call.Err == nil {
		a.drained.Add(1)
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
	// Until it has connected, an agent does not know whether there is a get.
	began := s.config.Clock.Now()
	if err := a.connect(); err != nil {
		a.call, a.sent, a.answered = Call{Err: err}, began, s.config.Clock.Now()
		s.watch(a)
		return 0
	}
	if !a.offers[fabric.OpGet] || task.ID == "" {
		return 0
	}
	outcome := a.ask(fabric.OpGet, task, s.config.Clock.Now())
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
	case fabric.StatusCompleted, fabric.StatusInvalidated, fabric.StatusDead, fabric.StatusMissing:
		return
	case fabric.StatusProposed, fabric.StatusOpen, fabric.StatusClaimed:
	}
	if !s.takeByID(a, task) && task.ID != "" && a.offers[fabric.OpInvalidate] {
		a.ask(fabric.OpInvalidate, task, s.config.Clock.Now())
	}
}

// takeByID claims a task and finishes it, and reports whether it was granted.
func (s *settler) takeByID(a *agent, task fabric.Task) bool {
	if task.ID == "" || !a.offers[fabric.OpClaim] {
		return false
	}
	held, granted := a.claimFor(task, s.config.Clock.Now(), false)
	if granted {
		a.finishOff(&held)
	}
	return granted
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
