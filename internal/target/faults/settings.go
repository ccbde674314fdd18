package faults

import (
	"slices"

	"github.com/leasesoak/leasesoak/internal/sys/units"
	"github.com/leasesoak/leasesoak/internal/target"
)

// The types in this file are also blocks of a scenario file. The comments on their
// fields become the descriptions in its JSON Schema.

// Process is a part of the target that the run starts and stops.
type Process struct {
	// Name names the process in faults, and its log.
	Name string `yaml:"name"`
	// Setup runs once, before the first start. In it and in Command, {dir} is a
	// folder of the process's own within the run folder.
	Setup target.Command `yaml:"setup,omitempty"`
	// Command starts the process.
	Command target.Command `yaml:"command"`
	// Env is added to its environment.
	Env map[string]string `yaml:"env,omitempty"`
	// Ready is a host:port that accepts connections, or a URL that answers 200,
	// once the process is up.
	Ready string `yaml:"ready"`
}

// Kind is what a fault does.
type Kind string

// The kinds of fault: on the network, on a process, in a database, or the user's own.
const (
	Delay           Kind = "delay"
	LostReply       Kind = "lost_reply"
	Reset           Kind = "reset"
	Partition       Kind = "partition"
	Kill            Kind = "kill"
	Pause           Kind = "pause"
	Restart         Kind = "restart"
	Isolate         Kind = "isolate"
	Clock           Kind = "clock"
	KillConnections Kind = "kill_connections"
	LongTransaction Kind = "long_transaction"
	Command         Kind = "command"
	// Random draws, each time, one of the kinds that need no more than a URL or a process.
	Random Kind = "random"
)

var (
	networkKinds = []Kind{Delay, LostReply, Reset, Partition}
	processKinds = []Kind{Kill, Pause, Restart}
)

// OnNetwork says whether the kind acts on the connections between agents and target.
func (k Kind) OnNetwork() bool { return slices.Contains(networkKinds, k) }

// OnProcess says whether the kind acts on a process that the run started.
func (k Kind) OnProcess() bool { return k.stops() || k == Isolate || k == Clock }

// OnDatabase says whether the driver asks its server for the kind.
func (k Kind) OnDatabase() bool { return k == KillConnections || k == LongTransaction }

// stops says whether the kind keeps its process from running.
func (k Kind) stops() bool { return slices.Contains(processKinds, k) }

// Direction is which of its traffic an isolated process loses. Empty is both.
type Direction string

// The directions.
const (
	Both Direction = "both"
	// In leaves the process deaf, and Out mute.
	In  Direction = "in"
	Out Direction = "out"
)

// Fault is something that goes wrong on purpose, at a time under load.
type Fault struct {
	// Kind is what the fault does.
	Kind Kind `yaml:"kind"`
	// At is when it first begins.
	At units.Span `yaml:"at,omitempty"`
	// Every repeats the fault; with no At, the seed varies the times.
	Every units.Span `yaml:"every,omitempty"`
	// For is how long it lasts.
	For units.Span `yaml:"for"`
	// Share is the part of the agents that a network fault affects.
	Share float64 `yaml:"share,omitempty"`
	// Delay is what a delay fault adds in each direction.
	Delay units.Span `yaml:"delay,omitempty"`
	// Process names what to strike, or is leader; the seed picks otherwise.
	Process string `yaml:"process,omitempty"`
	// Leader takes the place of target.leader for this fault.
	Leader target.Command `yaml:"leader,omitempty"`
	// Direction is what an isolated process loses: in, out or both.
	Direction Direction `yaml:"direction,omitempty"`
	// By is how far a clock fault moves the wall clock: forward, or with a minus sign, back.
	By units.Shift `yaml:"by,omitempty"`
	// Drift spreads that move over the fault's length, in place of one step.
	Drift bool `yaml:"drift,omitempty"`
	// Overlap lets the fault coincide with others.
	Overlap bool `yaml:"overlap,omitempty"`
	// Inject causes a command fault.
	Inject target.Command `yaml:"inject,omitempty"`
	// Heal ends a command fault.
	Heal target.Command `yaml:"heal,omitempty"`
	// Restarts says that the commands restart the target, so on_restart applies.
	Restarts bool `yaml:"restarts,omitempty"`
}
