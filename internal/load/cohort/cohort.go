// Package cohort runs one incarnation of a cohort in this process: it joins the
// run, keeps its clock and permit fresh, runs a workload and ships its
// history. It does not know who decided that it should run here.
package cohort

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Host is the process that cohorts run in.
type Host struct {
	Name    string
	Bus     *bus.Bus
	Drivers []scenario.Driver
	// NewWorkload makes what a cohort runs. Nil is what the driver calls for.
	NewWorkload func(Environment) (Workload, error)
	// AllowCommands lets a scenario make this process run programs.
	AllowCommands bool
	// FilesChecked says that the limit on open files has been checked for all of the
	// process's cohorts together, so that each need not check its own share.
	FilesChecked bool
	// Observe, if set, sees every measurement on its way to the judge.
	Observe func(*latency.Tally)
	// Apart, if set, turns the process's time into that of a simulated machine.
	Apart func(elapsed time.Duration) time.Duration
	// Pace, if set, is the least time between a cohort's batches and between its renewals.
	Pace time.Duration
}

// UnfitError says that this process cannot run the scenario as it is set up.
type UnfitError struct{ error }

// FatalError is a reason to end the whole run; another incarnation would not help.
type FatalError struct{ error }

// errInterrupted says that the incarnation ended before the load did.
var errInterrupted = errors.New("the cohort was interrupted")

// incarnation is a cohort between joining and closing.
type incarnation struct {
	host     Host
	channel  bus.Channel
	plan     protocol.Plan
	load     agents.Load
	proxy    *faults.Proxy
	listener *protocol.Listener
	follower *clock.Follower
	time     *clock.Since
	recorder *record.Recorder
	redact   func(string) string
	workload Workload
	// strikes passes on the faults on a consumer. Those before their lane's index in struck have been.
	strikes chan faults.Planned
	struck  map[int]int

	// ready is closed to step up to the barrier, and started when it has opened.
	ready, started chan struct{}
	// stopping ends when the judge asks for a stop, and cutOff when it can no
	// longer be counted on.
	stopping, cutOff context.Context
	stop, cut        context.CancelFunc
	// closing is closed once the workload is done.
	closing    chan struct{}
	background sync.WaitGroup
	// fatal is the first cause for which the whole run must end.
	fatal atomic.Pointer[FatalError]
}

// Run takes part in a run's load as the given cohort, until the load is over.
// When ctx ends the workload finishes what it holds, and the error is errInterrupted.
func (h Host) Run(ctx context.Context, runID string, number int) error {
	in, err := h.join(ctx, runID, number, true)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, in.stop)()
	defer runtime.KeepAlive(ballast(in.load, in.plan.Cohorts))
	in.workload.Connect(in.stopping)
	close(in.ready)
	select {
	case <-in.started:
		err = in.workload.Run(in.stopping)
	case <-in.stopping.Done():
	}
	interrupted := in.stopping.Err() != nil
	lost := in.close()
	switch fatal := in.fatal.Load(); {
	case fatal != nil:
		return *fatal
	case err != nil && !lost:
		return FatalError{errors.New(in.redact(err.Error()))}
	case interrupted || lost:
		return errInterrupted
	}
	return nil
}

// Settle joins as the given cohort and hands its workload to settle, outside the
// measured load. Its clock is the run clock.
func (h Host) Settle(ctx context.Context, runID string, number int, settle func(Workload, agents.Clock) error) error {
	in, err := h.join(ctx, runID, number, false)
	// No workflow tries again for this cohort if NATS is away for a moment.
	for began := time.Now(); err != nil && ctx.Err() == nil && time.Since(began) < judgePatience; {
		time.Sleep(renewEvery)
		in, err = h.join(ctx, runID, number, false)
	}
	if err != nil {
		return err
	}
	err = settle(in.workload, in.time)
	lost := in.close()
	if fatal := in.fatal.Load(); fatal != nil {
		return *fatal
	}
	if lost {
		return errInterrupted
	}
	return err
}

func (h Host) join(ctx context.Context, runID string, number int, loaded bool) (_ *incarnation, err error) {
	in := &incarnation{host: h, channel: h.Bus.Channel(runID), ready: make(chan struct{}), started: make(chan struct{}), closing: make(chan struct{}), strikes: make(chan faults.Planned, 8), struck: map[int]int{}}
	if in.plan, err = protocol.Join(ctx, in.channel, protocol.Applicant{Cohort: number, Worker: h.Name}); errors.Is(err, protocol.ErrOtherFormat) {
		return nil, UnfitError{fmt.Errorf("%s: %w", h.Name, err)}
	} else if err != nil {
		return nil, fmt.Errorf("cannot join run %s: %w", runID, err)
	}
	in.cutOff, in.cut = context.WithCancel(context.Background())
	in.stopping, in.stop = context.WithCancel(in.cutOff)
	defer func() {
		if err != nil {
			in.release()
		}
	}()
	if in.listener, err = protocol.Listen(in.channel); err != nil {
		return nil, err
	}
	in.follower = clock.NewFollower(h.Apart)
	in.time = &clock.Since{Clock: in.follower}
	if err := in.openWorkload(runID, loaded); err != nil {
		return nil, UnfitError{fmt.Errorf("%s: %w", h.Name, err)}
	}
	if err := in.synchronise(); err != nil {
		return nil, fmt.Errorf("cannot read the run clock: %w", err)
	}
	in.background.Go(in.keepPermit)
	in.background.Go(in.ship)
	return in, nil
}

// openWorkload checks that this process can run the scenario. A cohort that is to
// be under load also needs enough open files for its agents.
func (in *incarnation) openWorkload(runID string, loaded bool) error {
	s, err := scenario.Parse("the run's scenario", in.plan.Scenario, nil, in.host.Drivers)
	if err != nil {
		return err
	}
	if s.RunsCommands() && !in.host.AllowCommands {
		return errors.New("the scenario runs commands on its workers: start them with --allow-commands")
	}
	if err := s.Target.CheckEnvironment(); err != nil {
		return err
	}
	if loaded && !in.host.FilesChecked {
		if err := FilesFor(s, in.plan.Profile, in.plan.Cohorts).Check(); err != nil {
			return err
		}
	}
	in.load = LoadOf(s, in.plan.Profile.Lease)
	in.redact = s.Redactor()
	in.recorder = record.New(record.Config{
		Source: in.plan.Source, Header: in.plan.Header, Clock: in.follower, Timeout: in.load.Timeout, Redact: in.redact, OnFull: in.fail,
	})
	env := Environment{
		RunID: runID, Plan: in.plan, Scenario: s, Load: in.load, Drivers: in.host.Drivers,
		Clock: in.time, Recorder: in.recorder, Cues: in.listener,
		Redact: in.redact, Faults: in.strikes, Output: func(lines string) { protocol.SendOutput(in.channel, lines) },
	}
	if slices.ContainsFunc(s.Faults, mayStrikeNetwork) {
		if in.proxy, err = faults.NewProxy(); err != nil {
			return err
		}
		env.Dial = in.proxy.Dial
	}
	build := in.host.NewWorkload
	if build == nil {
		build = newWorkload
	}
	workload, err := build(env)
	if err == nil {
		in.workload = workload
	}
	return err
}

func mayStrikeNetwork(fault scenario.Fault) bool {
	return fault.Kind == faults.Random || faults.Planned{Kind: fault.Kind}.OnNetwork()
}

// fail stops the workload for a cause that must end the whole run.
func (in *incarnation) fail(cause error) {
	in.fatal.CompareAndSwap(nil, &FatalError{cause})
	in.stop()
}

// close ships the last batch, and reports whether the cohort was cut off.
func (in *incarnation) close() bool {
	close(in.closing)
	in.background.Wait()
	lost := in.cutOff.Err() != nil
	in.release()
	return lost
}

func (in *incarnation) release() {
	in.cut()
	if in.listener != nil {
		in.listener.Close()
	}
	if in.workload != nil {
		in.workload.Close()
	}
	if in.proxy != nil {
		in.proxy.Close()
	}
}
