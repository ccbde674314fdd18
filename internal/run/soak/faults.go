package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// timerLead makes the workflow wake early for a fault, since its timer may fire a
// second late. Inject waits out the rest.
const timerLead = time.Second

// awaitLoad waits for a time under load, and reports whether the load is still on.
func (s *Soak) awaitLoad(ctx context.Context, at time.Duration) (elapsed time.Duration, on bool, err error) {
	j := s.open()
	if j == nil {
		return 0, false, nil
	}
	err = waitUntil(ctx, func() bool {
		var started, over bool
		elapsed, started, over = j.Elapsed()
		on = !over
		return over || started && elapsed >= at
	})
	return elapsed, on && err == nil, err
}

// NextFault returns the lane's fault that follows the previous one, once the load has begun.
func (s *Soak) NextFault(ctx context.Context, lane int, previous *faults.Planned) (workflowapi.DueFault, error) {
	elapsed, on, err := s.awaitLoad(ctx, 0)
	if !on {
		return workflowapi.DueFault{}, err
	}
	if previous == nil {
		// The first fault is not skipped because this activity came a little late.
		elapsed = 0
	}
	schedule := s.live().FaultSchedule(s.judge.Load().Terms().Profile.Lease)
	schedule.Lane = lane
	fault, found := schedule.Next(elapsed, previous)
	if !found {
		return workflowapi.DueFault{}, nil
	}
	return workflowapi.DueFault{Planned: &fault, In: max(fault.At-elapsed-timerLead, 0)}, nil
}

// Inject begins a fault at its time, unless it was begun before or the load is over.
func (s *Soak) Inject(ctx context.Context, fault faults.Planned) error {
	if _, on, err := s.awaitLoad(ctx, fault.At); !on {
		return err
	}
	j := s.judge.Load()
	if fault.OnLeader && !j.Begun(fault) {
		var err error
		if fault.Process, err = s.findLeader(ctx, fault); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			s.abort(fmt.Sprintf("cannot aim faults[%d]: %s", fault.Spec, s.redact(err.Error())))
			return nil
		}
	}
	s.faulting[fault.Lane].Lock()
	defer s.faulting[fault.Lane].Unlock()
	if s.over() {
		return nil
	}
	fresh, err := j.BeginFault(s.group.life, fault)
	if fresh && !fault.ByCohorts() {
		err = s.carryOut(s.group.life, fault, faults.Inject, s.database.Inject)
	}
	if err != nil {
		s.abort("cannot inject a fault: " + s.redact(err.Error()))
	}
	return nil
}

func (s *Soak) findLeader(ctx context.Context, fault faults.Planned) (name string, err error) {
	err = s.logged(ctx, faultLog, func(ctx context.Context, log io.Writer) error {
		name, err = s.target.Load().Fleet.FindLeader(ctx, s.live().LeaderCommand(s.live().Faults[fault.Spec]), []string{"LEASESOAK_RUN=" + s.id.Run}, log)
		return err
	})
	return name, err
}

const faultLog = "faults.log"

// step is [faults.Inject] or [faults.Heal].
type step func(context.Context, []faults.Fault, *faults.Fleet, faults.Planned, io.Writer) error

// carryOut takes a step. A fault that did not take hold keeps the run from passing, but does not end it.
func (s *Soak) carryOut(ctx context.Context, fault faults.Planned, take step, takeInDatabase func(context.Context, faults.Planned) error) error {
	err := s.logged(ctx, faultLog, func(ctx context.Context, log io.Writer) error {
		if fault.OnDatabase() {
			return takeInDatabase(ctx, fault)
		}
		return take(ctx, s.live().Faults, s.target.Load().Fleet, fault, log)
	})
	if !errors.Is(err, faults.ErrNoHold) {
		return err
	}
	// One that the user has cut short had no time to.
	if !s.group.Stopped() {
		s.judge.Load().Doubt(s.redact(err.Error()))
	}
	return nil
}

// Heal ends the lane's fault in force, if there is one.
func (s *Soak) Heal(lane int) {
	if s.open() != nil {
		s.healLane(s.group.life, lane)
	}
}

// heal ends all faults in force at once, since a process may need another to be ready.
func (s *Soak) heal(ctx context.Context) {
	var lanes sync.WaitGroup
	for lane := range s.faulting {
		lanes.Go(func() { s.healLane(ctx, lane) })
	}
	lanes.Wait()
}

func (s *Soak) healLane(ctx context.Context, lane int) {
	s.faulting[lane].Lock()
	defer s.faulting[lane].Unlock()
	err := s.judge.Load().EndFault(ctx, lane, func(fault faults.Planned) error { return s.carryOut(ctx, fault, faults.Heal, s.database.Heal) })
	if err != nil {
		s.abort("a fault may still be in force, as healing it failed: " + s.redact(err.Error()))
	}
}
