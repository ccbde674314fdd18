// Package replay repeats the steps of a script on fresh tasks, many tries side by
// side, and has the checker judge each try on its own.
//
// It runs in this process, without Temporal or NATS: a try takes a few calls, and
// there is nothing in it to resume.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Config is what a stage needs beside its target.
type Config struct {
	Drivers []scenario.Driver
	// TakeOver finishes the tasks of earlier runs instead of stopping at them.
	TakeOver bool
	// Sleeps is for virtual time, which would never pass while a step spins until it is due.
	Sleeps bool
}

// Stage is a started target on which scripts are played, one [Stage.Play] at a time.
type Stage struct {
	// Breaks is what the scripts aim at. It starts as the scenario's.
	Breaks string

	config Config
	target *preflight.Target
	// proxy is nil unless the scenario has a network fault.
	proxy  *faults.Proxy
	clock  clock.Local
	origin time.Time
	// queues are apart from each other, but for the second if shared is set.
	queues []*queue
	shared bool
	// widened says that there are as many queues as there can be.
	widened      bool
	lanes, waves int
}

// queue is what one Prepare made in the target.
type queue struct {
	*Stage
	own   *preflight.Target
	id    string
	terms judge.Terms
	lanes []*lane

	mutex sync.Mutex
	// lost are the claims of unknown outcome, and the gaps, that may still bear on a later try.
	lost []history.Record
}

// Open prepares a queue on a target, whose scenario gives the lease and the faults.
func Open(ctx context.Context, target *preflight.Target, config Config) (_ *Stage, err error) {
	s := &Stage{Breaks: target.Scenario.Breaks, config: config, target: target, clock: clock.StartingAt(0), origin: time.Now().UTC().Truncate(time.Microsecond)}
	if slices.ContainsFunc(target.Scenario.Faults, func(f scenario.Fault) bool { return f.Kind.OnNetwork() || f.Kind == faults.Random }) {
		if s.proxy, err = faults.NewProxy(); err != nil {
			return nil, err
		}
	}
	first, err := s.prepare(ctx)
	if err == nil {
		if s.queues = []*queue{first}; len(first.terms.Profile.Items) > 0 {
			err = errors.New("its tasks are a fixed list, and each try needs fresh ones")
		} else {
			err = first.own.CheckDatabase(ctx, first.id, first.terms.Profile)
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	return s, nil
}

// Terms returns what the target offers and promises.
func (s *Stage) Terms() judge.Terms { return s.queues[0].terms }

func (s *Stage) prepare(ctx context.Context) (*queue, error) {
	var dial preflight.Dialer
	if s.proxy != nil {
		dial = s.proxy.Dial
	}
	own, err := s.target.WithNewDriver(s.config.Drivers, dial)
	if err != nil {
		return nil, err
	}
	q := &queue{Stage: s, own: own, id: runfolder.NewID()}
	if q.terms, err = own.Prepare(ctx, q.id); err != nil {
		own.Close()
		return nil, err
	}
	q.terms.Header.Origin = s.origin
	return q, nil
}

// Close removes the queues from the target, which it leaves running.
func (s *Stage) Close(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	for index, q := range s.queues {
		for _, l := range q.lanes {
			l.hangUp()
		}
		// The first cleanup of a shared queue may have left nothing for the second.
		if failed := q.own.Cleanup(ctx, q.id, q.terms.Profile); index == 0 || !s.shared {
			err = errors.Join(err, failed)
		}
		q.own.Close()
	}
	if s.proxy != nil {
		s.proxy.Close()
	}
	return err
}

// The most tries at once: on one queue if they claim by id, and otherwise each on a queue of its own.
const (
	mostLanes  = 64
	mostQueues = 16
)

// lanesFor returns the lanes on which tries of the scripts cannot meet each other's tasks.
func (s *Stage) lanesFor(ctx context.Context, scripts []scenario.Script) ([]*lane, error) {
	if !slices.ContainsFunc(scripts, s.polls) {
		first := s.queues[0]
		first.lane(mostLanes - 1)
		return first.lanes, nil
	}
	if err := s.queues[0].lane(0).drain(); err != nil {
		return nil, err
	}
	if !s.widened && slices.ContainsFunc(scripts, TakesTime) {
		s.widen(ctx)
	}
	var lanes []*lane
	for _, q := range s.queues {
		if lanes = append(lanes, q.lane(0)); s.shared {
			break
		}
	}
	return lanes, nil
}

// polls reports whether a script, or the tidying after it, takes whatever task is free.
func (s *Stage) polls(script scenario.Script) bool {
	return !s.offers(fabric.OpClaim) || slices.ContainsFunc(script, func(step scenario.Step) bool { return step.Call == fabric.OpClaimNext.String() })
}

// opFor stands claim_next in for a claim by id, on a target that has none.
func (s *Stage) opFor(op fabric.Op) fabric.Op {
	if op == fabric.OpClaim && !s.offers(op) {
		return fabric.OpClaimNext
	}
	return op
}

func (s *Stage) offers(op fabric.Op) bool { return s.queues[0].terms.Header.Has(op) }

// TakesTime reports whether a script waits for anything but its answers.
func TakesTime(script scenario.Script) bool {
	return slices.ContainsFunc(script, func(step scenario.Step) bool {
		return step.Fault != "" || step.After.Leases > 0 || step.After.Fixed > pace || step.Wait != scenario.Span{}
	})
}

// widen adds queues, if the target keeps them apart. No try may be under way,
// since a user's setup may empty a table that the queues share.
func (s *Stage) widen(ctx context.Context) {
	s.widened = true
	second, err := s.prepare(ctx)
	if err != nil {
		return
	}
	s.queues = append(s.queues, second)
	if s.shared = !s.queues[0].lane(0).isApartFrom(second.lane(0)); s.shared {
		return
	}
	more := make([]*queue, mostQueues-len(s.queues))
	var preparing sync.WaitGroup
	for i := range more {
		// A target that has no room for one more is tried on fewer.
		preparing.Go(func() { more[i], _ = s.prepare(ctx) })
	}
	preparing.Wait()
	s.queues = append(s.queues, slices.DeleteFunc(more, func(q *queue) bool { return q == nil })...)
}

// Lacks says which of a script's steps the target cannot take, or is nil.
func (s *Stage) Lacks(script scenario.Script) (all error) {
	for index, step := range script {
		if op, isCall := step.Op(); isCall && op != fabric.OpAdmit && !s.offers(s.opFor(op)) {
			all = errors.Join(all, fmt.Errorf("steps.%d: the target, as it is set up, has no %s", index, op))
		}
		if lacking := step.Features() &^ s.Terms().Header.Features; lacking != 0 {
			all = errors.Join(all, fmt.Errorf("steps.%d: the target, as it is set up, has no %s", index, lacking))
		}
	}
	return all
}

// remember keeps the records that may take a task from a later try.
func (q *queue) remember(records []history.Record) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, r := range records {
		if r.Event == history.Gap || r.Event == history.NoEvent && r.Op == fabric.OpClaimNext && r.Outcome == fabric.Unknown {
			q.lost = append(q.lost, r)
		}
	}
}

// recall returns those of them that may still have an effect.
func (q *queue) recall() []history.Record {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	// A fault stops the clock of a request's lifetime, so after one nothing is forgotten.
	if q.waves == 0 {
		oldest := q.clock.Now() - q.terms.Header.Guarantees.Lifetime()
		q.lost = slices.DeleteFunc(q.lost, func(r history.Record) bool { return r.End < oldest })
	}
	return slices.Clone(q.lost)
}
