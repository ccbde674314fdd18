package cohort

import (
	"context"
	"iter"
	"net"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/load/consumers"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Workload is what a cohort does to the target. A cohort of the load calls Connect
// and then Run, the one that settles calls Settle, and both end with Close.
type Workload interface {
	// Connect gets ready before the load starts, which waits for every cohort.
	Connect(ctx context.Context)
	// Run applies the load until it is over or ctx ends, and finishes what it has
	// begun. An error ends the whole run.
	Run(ctx context.Context) error
	// Settle finishes the tasks that the load has left.
	Settle(ctx context.Context, plan agents.Settling) (agents.Coverage, error)
	Close()
}

// StatusReader is a workload that can read tasks back, as a test of the target's memory needs.
type StatusReader interface {
	ReadBack(ctx context.Context, tasks iter.Seq[fabric.Task], outage time.Duration, read func(fabric.Task, fabric.Status)) error
}

// Environment is what a cohort gives its workload.
type Environment struct {
	RunID    string
	Plan     protocol.Plan
	Scenario *scenario.Scenario
	Load     agents.Load
	Drivers  []scenario.Driver
	// Dial leads through the fault proxy. It is nil in a run without network faults.
	Dial func(ctx context.Context, agent fabric.Agent, address string) (net.Conn, error)
	// Clock tells the time under load in Run, and the run clock's time in Settle.
	Clock agents.Clock
	// Recorder must be told of every call, and asked before each is sent.
	Recorder *record.Recorder
	Cues     agents.Cues
	// Faults delivers those that strike a job library's consumer, and Output takes what they print.
	Faults <-chan faults.Planned
	Output func(lines string)
	// Redact hides the scenario's secrets.
	Redact func(string) string
}

// agentWorkload is the simulated agents, with the driver that they call.
type agentWorkload struct {
	*agents.Cohort
	driver fabric.Driver
}

// newWorkload returns a job library's consumers where the driver has those, and otherwise the agents.
func newWorkload(env Environment) (Workload, error) {
	driver, err := env.Scenario.Target.NewDriver(env.Drivers, env.Dial)
	if err != nil {
		return nil, err
	}
	plan := env.Plan
	run := fabric.Run{ID: env.RunID, Lease: plan.Profile.Lease}
	config := agents.Config{
		Load: env.Load, Profile: plan.Profile, Offers: plan.Header.Has, Features: plan.Header.Features, Seed: env.Scenario.Seed,
		Position: (plan.Source.Cohort - 1) % plan.Cohorts, Cohorts: plan.Cohorts, Endpoints: len(env.Scenario.Target.URL),
		Keys: fabric.Key{Run: env.RunID, Number: uint64(plan.Source.Task(0))}, TakeOver: plan.TakeOver,
		Clock: env.Clock, Recorder: env.Recorder, Cues: env.Cues,
		Open: func(ctx context.Context, who agents.Identity, number int) (fabric.Client, error) {
			name := plan.Source.Agent(who.Index, who.Session).String()
			return driver.Open(ctx, run, plan.Profile, fabric.Agent{Name: name, Number: number})
		},
	}
	if library, is := driver.(consumers.Library); is {
		return consumers.New(consumers.Config{
			Library: library, Agents: config, Source: plan.Source, Header: plan.Header, Recorder: env.Recorder,
			Faults: env.Faults, Output: env.Output, Redact: env.Redact, Patience: time.Duration(env.Scenario.MaxOutage), Settles: plan.Source.Cohort > plan.Cohorts,
			MovesClocks: slices.ContainsFunc(env.Scenario.Faults, func(f scenario.Fault) bool {
				return f.Kind == faults.Clock && f.MayStrike(faults.Consumer, env.Scenario.Target.Start)
			}),
		})
	}
	return agentWorkload{driver: driver, Cohort: agents.New(config)}, nil
}

// Close ignores a failure to hang up, which changes no finding once the calls are all recorded.
func (w agentWorkload) Close() { _ = w.driver.Close() }
