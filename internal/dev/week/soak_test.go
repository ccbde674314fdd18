package week

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/dev/testqueue"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/judge/settling"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/report/metrics"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const (
	runID = "week"
	// pace is how often the cohort and the judge act. It is as slow as a permit allows.
	pace = 2 * time.Second
)

// drivers serves only to parse the scenario, whose target is never called.
var drivers = []scenario.Driver{scenario.NewDriver("mcp", mcp.New, "http")}

// soak is a run's judge, cohort and NATS, with a simulated target and network. It does what
// the workflows and their activities would.
type soak struct {
	*testing.T
	scenario *scenario.Scenario
	nats     *server.Server
	bus      *bus.Bus
	judge    *judge.Judge
	queue    *testqueue.Queue
	fault    atomic.Pointer[faults.Planned]
	loading  sync.WaitGroup
}

func (s *soak) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// start begins the load, in virtual time. After each loseEvery its cohort is cut off from NATS,
// as when a worker dies, and another takes its place.
func start(t *testing.T, text, dir, natsDir string, loseEvery time.Duration) *soak {
	s := &soak{T: t, queue: testqueue.New(testqueue.Shape{Slots: 8, Service: time.Millisecond, Uneven: true, ByID: true}, 1)}
	s.queue.Network = s.carry
	var err error
	s.scenario, err = scenario.Parse(runID, []byte(text), nil, drivers)
	s.must(err)
	s.nats, err = server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: natsDir, NoSigs: true})
	s.must(err)
	s.nats.Start()
	// What is asleep must wake and end before virtual time does.
	t.Cleanup(func() { time.Sleep(time.Minute) })
	t.Cleanup(s.nats.Shutdown)
	s.nats.ReadyForConnections(time.Minute)
	s.bus, err = bus.Connect(bus.Access{InProcess: s.nats})
	s.must(err)
	t.Cleanup(s.bus.Close)

	run := fabric.Run{ID: runID, Lease: time.Duration(s.scenario.Lease)}
	terms := judge.Terms{Cohorts: 1, Load: cohort.LoadOf(s.scenario, run.Lease)}
	terms.Profile, err = s.queue.Prepare(t.Context(), run)
	s.must(err)
	terms.Header, err = record.Preflight(t.Context(), s.queue, run, terms.Profile, terms.Load.Mix, terms.Load.Timeout)
	s.must(err)
	s.judge, err = judge.Start(t.Context(), judge.Config{
		Dir: dir, Channel: s.bus.Channel(runID), Scenario: s.scenario, Observer: metrics.New(), TargetMemory: func() uint64 { return 0 },
		Tick: pace, CheckpointEvery: 5 * time.Minute,
	}, terms)
	s.must(err)
	s.loading.Go(func() { s.keepCohort(loseEvery) })
	s.loading.Go(s.runFaults)
	return s
}

func (s *soak) host(connection *bus.Bus) cohort.Host {
	return cohort.Host{Bus: connection, Drivers: drivers, NewWorkload: s.newWorkload, Pace: pace}
}

func (s *soak) keepCohort(loseEvery time.Duration) {
	for over := false; !over; _, _, over = s.judge.Elapsed() {
		connection, err := bus.Connect(bus.Access{InProcess: s.nats})
		if err != nil {
			s.Error(err)
			return
		}
		losing := time.AfterFunc(loseEvery, connection.Close)
		err = s.host(connection).Run(s.Context(), runID, 1)
		losing.Stop()
		connection.Close()
		if _, fatal := errors.AsType[cohort.FatalError](err); fatal {
			s.Error(err)
			return
		}
	}
}

func (s *soak) runFaults() {
	schedule := s.scenario.FaultSchedule(time.Duration(s.scenario.Lease))
	schedule.Processes = []faults.Process{{Name: "target"}}
	for previous := (*faults.Planned)(nil); ; {
		elapsed, _, over := s.judge.Elapsed()
		fault, due := schedule.Next(elapsed, previous)
		if over || !due {
			return
		}
		time.Sleep(fault.At - elapsed)
		_, err := s.judge.BeginFault(s.Context(), fault)
		s.fault.Store(&fault)
		time.Sleep(fault.For)
		s.fault.Store(nil)
		if err := errors.Join(err, s.judge.EndFault(s.Context(), 0, func(faults.Planned) error { return nil })); err != nil {
			s.Error(err)
			return
		}
		previous = &fault
	}
}

// carry does to a call what the fault in force would. Its errors name a port, as real ones do,
// so that hardly two are alike.
func (s *soak) carry(ctx context.Context, call func() error) error {
	fault := s.fault.Load()
	if fault == nil {
		return call()
	}
	port := rand.IntN(1 << 16)
	switch fault.Kind {
	case faults.Delay:
		time.Sleep(fault.Delay)
		defer time.Sleep(fault.Delay)
		return call()
	case faults.Kill, faults.Restart:
		return fmt.Errorf("%w: dial from port %d: %w", fabric.ErrFailed, port, syscall.ECONNREFUSED)
	case faults.Reset:
		return fmt.Errorf("read from port %d: %w", port, syscall.ECONNRESET)
	case faults.LostReply:
		_ = call()
	}
	<-ctx.Done()
	return ctx.Err()
}

type workload struct{ *agents.Cohort }

func (workload) Close() {}

// sleeper awaits by sleeping, since spinning would stop virtual time for good.
type sleeper struct{ agents.Clock }

func (s sleeper) Await(at time.Duration) { time.Sleep(at - s.Now()) }

func (s *soak) newWorkload(env cohort.Environment) (cohort.Workload, error) {
	return workload{agents.New(agents.Config{
		Load: env.Load, Profile: env.Plan.Profile, Offers: env.Plan.Header.Has, Seed: env.Scenario.Seed, Cohorts: 1,
		Keys:  fabric.Key{Run: runID, Number: uint64(env.Plan.Source.Task(0))},
		Clock: sleeper{env.Clock}, Recorder: env.Recorder, Cues: env.Cues,
		Open: func(context.Context, agents.Identity, int) (fabric.Client, error) { return s.queue, nil },
	})}, nil
}

// finish waits for the load to end, and settles.
func (s *soak) finish() *result.Result {
	ctx := s.Context()
	s.loading.Wait()
	_, _, err := s.judge.BeginSettling(ctx)
	s.must(err)
	s.must(s.host(s.bus).Settle(ctx, runID, 2, func(settlers cohort.Workload, _ agents.Clock) error {
		began := time.Now()
		coverage, err := settlers.Settle(ctx, agents.Settling{
			Outage: time.Duration(s.scenario.MaxOutage), Tested: s.judge.Tested,
			Unfinished: func(ctx context.Context) (agents.Leftovers, error) { return s.judge.Unfinished(ctx, runID) },
		})
		return errors.Join(err, s.judge.EndSettling(ctx, settling.Covered(coverage, time.Since(began))))
	}))
	return s.judge.Finish()
}
