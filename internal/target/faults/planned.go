// Package faults makes things go wrong on purpose, and puts them right again:
// on the network between agents and target, in the processes that a scenario
// starts, and through the user's own commands.
//
// It knows nothing of drivers, the history or workflows, and keeps no time of
// its own: the caller says when a fault begins and ends.
package faults

import (
	"fmt"
	"math"
	"time"
)

// Planned is one fault with every choice made. It holds no secret.
type Planned struct {
	// Lane is 0 for the faults that take turns. One that may overlap has a lane of its own.
	Lane int `json:"lane,omitempty"`
	// Index counts the lane's faults from 0.
	Index int  `json:"index"`
	Kind  Kind `json:"kind"`
	// At is a time under load.
	At  time.Duration `json:"at_ns"`
	For time.Duration `json:"for_ns"`
	// Delay is what a delay fault adds in each direction.
	Delay time.Duration `json:"delay_ns,omitempty"`
	// Share is the part of the agents that a network fault affects.
	Share   float64 `json:"share,omitempty"`
	Process string  `json:"process,omitempty"`
	// OnLeader says that Process is to be, or has been, set to what [Fleet.FindLeader] finds.
	OnLeader  bool      `json:"on_leader,omitempty"`
	Direction Direction `json:"direction,omitempty"`
	// By is how far a clock fault moves the clock, and Drift says that it takes all of For to do so.
	By    time.Duration `json:"by_ns,omitempty"`
	Drift bool          `json:"drift,omitempty"`
	// Spec is the index in the scenario's faults.
	Spec int `json:"spec"`
	// Restarts says that on_restart applies.
	Restarts bool `json:"restarts,omitempty"`
	// OfLibrary says that the target has consumers.
	OfLibrary bool `json:"of_library,omitempty"`
	// Served is where [Schedule.Next] resumes: for each of the scenario's faults, the
	// time before which it is no longer due.
	Served []time.Duration `json:"served_ns,omitempty"`
}

// ID tells a run's faults apart.
type ID struct{ Lane, Index int }

// ID returns the fault's.
func (p Planned) ID() ID { return ID{p.Lane, p.Index} }

// OnNetwork reports whether a [Proxy] carries the fault out, rather than [Inject].
func (p Planned) OnNetwork() bool { return p.Kind.OnNetwork() }

// OnDatabase reports whether a [Database] carries the fault out, rather than [Inject].
func (p Planned) OnDatabase() bool { return p.Kind.OnDatabase() }

// DriftTime returns how long a clock fault takes to move the clock.
func (p Planned) DriftTime() time.Duration {
	if p.Drift {
		return p.For
	}
	return 0
}

// Consumer is the process name that stands for one of a job library's consumers.
const Consumer = "consumer"

// OnConsumer reports whether the cohort that has the consumer carries the fault out.
func (p Planned) OnConsumer() bool { return p.OfLibrary && p.Process == Consumer }

// ByCohorts reports whether the fault travels to the cohorts, rather than to [Inject].
func (p Planned) ByCohorts() bool { return p.OnNetwork() || p.OnConsumer() }

// Affects reports whether a network fault falls on the agent with this number.
func (p Planned) Affects(agent int) bool {
	if p.Share <= 0 || p.Share >= 1 {
		return true
	}
	// Irrational steps spread any run of numbers evenly, so that even a few
	// agents are affected in about the right proportion.
	_, place := math.Modf(float64(float64(agent)*math.Phi) + float64(float64(p.Index+p.Lane)*math.Sqrt2))
	return place < p.Share
}

func (p Planned) String() string {
	who := "all agents"
	if p.Share > 0 && p.Share < 1 {
		who = fmt.Sprintf("%.3g%% of agents", 100*p.Share)
	}
	victim := p.Process
	if p.OnLeader && victim != Leader {
		victim += " (the leader)"
	}
	if p.OnConsumer() {
		victim = "a consumer"
	}
	var what string
	switch p.Kind {
	case Delay:
		what = fmt.Sprintf("delay %s by %s", who, p.Delay.Round(10*time.Microsecond))
	case LostReply:
		what = "lose replies to " + who
	case Reset, Partition:
		what = fmt.Sprintf("%s %s", p.Kind, who)
	case Command:
		what = fmt.Sprintf("command of faults[%d]", p.Spec)
	case Clock:
		what = fmt.Sprintf("%s the clock of %s %s by %s", map[bool]string{false: "step", true: "drift"}[p.Drift], victim,
			map[bool]string{false: "forward", true: "back"}[p.By < 0], p.By.Abs().Round(time.Millisecond))
	case KillConnections:
		what = "have the server kill the run's connections"
	case LongTransaction:
		what = "keep a transaction open"
	case Isolate:
		what = "isolate " + victim + map[Direction]string{In: " from what its peers send", Out: " from being heard by its peers"}[p.Direction]
	default:
		what = fmt.Sprintf("%s %s", p.Kind, victim)
	}
	if p.OnConsumer() && p.Kind.stops() {
		what = map[Kind]string{Kill: "SIGKILL a consumer, and leave it out", Pause: "pause a consumer", Restart: "SIGTERM a consumer, and leave it out"}[p.Kind]
	}
	if p.For == 0 {
		return what
	}
	return fmt.Sprintf("%s for %s", what, p.For.Round(time.Millisecond))
}
