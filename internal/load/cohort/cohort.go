// Package cohort runs one incarnation of a cohort in this process: it joins the
// run, keeps its clock and permit fresh, runs the agents and ships their
// history. It does not know who decided that it should run here.
package cohort

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Host is the process that cohorts run in.
type Host struct {
	Name    string
	Bus     *bus.Bus
	Drivers []scenario.Driver
	// AllowCommands lets a scenario make this process run programs.
	AllowCommands bool
	// Observe, if set, sees every measurement on its way to the judge.
	Observe func(*latency.Tally)
	// Monotonic is the process's own clock. Nil is the real one.
	Monotonic func() time.Duration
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
	run      bus.Run
	plan     bus.Plan
	load     agents.Load
	driver   fabric.Driver
	proxy    *faults.Proxy
	listener *bus.Listener
	follower *clock.Follower
	time     *clock.Since
	recorder *record.Recorder
	agents   *agents.Cohort

	// ready is closed to step up to the barrier, and started when it has opened.
	ready, started chan struct{}
	// stopping ends when the judge asks for a stop, and cutOff when it can no
	// longer be counted on.
	stopping, cutOff context.Context
	stop, cut        context.CancelFunc
	// closing is closed once the agents are done.
	closing    chan struct{}
	background sync.WaitGroup
	// fatal is the first cause for which the whole run must end.
	fatal atomic.Pointer[FatalError]
}

// Run takes part in a run's load as the given cohort, until the load is over.
// When ctx ends the agents finish what they hold, and the error is errInterrupted.
func (h Host) Run(ctx context.Context, runID string, number int) error {
	in, err := h.join(ctx, runID, number, true)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, in.stop)()
	defer runtime.KeepAlive(ballast(in.load, in.plan.Cohorts))
	in.agents.Connect(in.stopping)
	close(in.ready)
	select {
	case <-in.started:
		err = in.agents.Run(in.stopping)
	case <-in.stopping.Done():
	}
	interrupted := in.stopping.Err() != nil
	lost := in.close()
	switch fatal := in.fatal.Load(); {
	case fatal != nil:
		return *fatal
	case err != nil && !lost:
		return FatalError{err}
	case interrupted || lost:
		return errInterrupted
	}
	return nil
}

// Settle joins as the given cohort and hands its agents to settle, outside the
// measured load. Their clock is the run clock.
func (h Host) Settle(ctx context.Context, runID string, number int, settle func(*agents.Cohort, agents.Clock) error) error {
	in, err := h.join(ctx, runID, number, false)
	// No workflow tries again for this cohort if NATS is away for a moment.
	for began := time.Now(); err != nil && ctx.Err() == nil && time.Since(began) < judgePatience; {
		time.Sleep(renewEvery)
		in, err = h.join(ctx, runID, number, false)
	}
	if err != nil {
		return err
	}
	err = settle(in.agents, in.time)
	lost := in.close()
	if fatal := in.fatal.Load(); fatal != nil {
		return *fatal
	}
	if lost {
		return errInterrupted
	}
	return err
}

func (h Host) join(ctx context.Context, runID string, number int, loaded bool) (*incarnation, error) {
	in := &incarnation{host: h, run: h.Bus.Run(runID), ready: make(chan struct{}), started: make(chan struct{}), closing: make(chan struct{})}
	var err error
	if in.plan, err = in.run.Join(ctx, bus.Join{Cohort: number, Worker: h.Name}); errors.Is(err, bus.ErrOtherFormat) {
		return nil, UnfitError{fmt.Errorf("%s: %w", h.Name, err)}
	} else if err != nil {
		return nil, fmt.Errorf("cannot join run %s: %w", runID, err)
	}
	s, err := in.openDriver(loaded)
	if err != nil {
		return nil, UnfitError{fmt.Errorf("%s: %w", h.Name, err)}
	}
	in.cutOff, in.cut = context.WithCancel(context.Background())
	in.stopping, in.stop = context.WithCancel(in.cutOff)
	if in.listener, err = in.run.Listen(); err != nil {
		in.release()
		return nil, err
	}
	if h.Monotonic == nil {
		h.Monotonic = clock.StartingAt(0).Now
	}
	in.follower = clock.NewFollower(h.Monotonic)
	in.time = &clock.Since{Clock: in.follower}
	in.load = LoadOf(s, in.plan.Profile.Lease)
	in.recorder = record.New(record.Config{
		Source: in.plan.Source, Header: in.plan.Header, Clock: in.follower, Timeout: in.load.Timeout, Redact: s.Redactor(),
	})
	if err := in.synchronise(); err != nil {
		in.release()
		return nil, fmt.Errorf("cannot read the run clock: %w", err)
	}
	in.agents = in.newAgents(runID, s)
	in.background.Go(in.keepPermit)
	in.background.Go(in.ship)
	return in, nil
}

// openDriver also wants room for all the agents, if they are to be under load.
func (in *incarnation) openDriver(loaded bool) (*scenario.Scenario, error) {
	s, err := scenario.Parse("the run's scenario", in.plan.Scenario, nil, in.host.Drivers)
	if err != nil {
		return nil, err
	}
	if s.RunsCommands() && !in.host.AllowCommands {
		return nil, errors.New("the scenario runs commands on its workers: start them with --allow-commands")
	}
	if err := s.Target.CheckEnvironment(); err != nil {
		return nil, err
	}
	if loaded {
		if err := FilesFor(s, in.plan.Profile, in.plan.Cohorts).Check(); err != nil {
			return nil, err
		}
	}
	var dialer func(context.Context, fabric.Agent, string) (net.Conn, error)
	if slices.ContainsFunc(s.Faults, mayStrikeNetwork) {
		if in.proxy, err = faults.NewProxy(); err != nil {
			return nil, err
		}
		dialer = in.proxy.Dial
	}
	in.driver, err = s.Target.NewDriver(in.host.Drivers, dialer)
	return s, err
}

func mayStrikeNetwork(fault scenario.Fault) bool {
	return fault.Kind == faults.Random || faults.Planned{Kind: fault.Kind}.OnNetwork()
}

func (in *incarnation) newAgents(runID string, s *scenario.Scenario) *agents.Cohort {
	plan := in.plan
	run := fabric.Run{ID: runID, Lease: plan.Profile.Lease}
	return agents.New(agents.Config{
		Load: in.load, Profile: plan.Profile, Seed: s.Seed,
		Position: (plan.Source.Cohort - 1) % plan.Cohorts, Cohorts: plan.Cohorts, Endpoints: len(s.Target.URL),
		Keys: fabric.Key{Run: runID, Number: uint64(plan.Source.Task(0))}, TakeOver: plan.TakeOver,
		Clock: in.time, Recorder: fullnessWatch{in.recorder, in.fail, s.Redactor()}, Cues: in.listener,
		Open: func(ctx context.Context, who agents.Identity, number int) (fabric.Client, error) {
			name := plan.Source.Agent(who.Index, who.Session).String()
			return in.driver.Open(ctx, run, plan.Profile, fabric.Agent{Name: name, Number: number})
		},
	})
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
	in.listener.Close()
	// The calls are all recorded, so a failure to hang up changes no finding.
	_ = in.driver.Close()
	if in.proxy != nil {
		in.proxy.Close()
	}
}
