// Package scenario reads, checks and writes the YAML that describes a run. It
// knows no driver, and starts nothing.
package scenario

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/sys/units"
	"github.com/leasesoak/leasesoak/internal/target"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Format is the version of the scenario file.
const Format = 1

// Scenario describes a run. After loading, every default is filled in.
type Scenario struct {
	// Format is the version of the file format.
	Format int `yaml:"format"`
	// Name labels the run. The default is the file's name.
	Name string `yaml:"name"`
	// Seed fixes every choice. Zero draws one when the run starts.
	Seed uint64 `yaml:"seed"`
	// Target is the fabric under test. The default is the reference server.
	Target Target `yaml:"target"`

	// Agents is how many agents run, over all cohorts.
	Agents int `yaml:"agents"`
	// Cohorts is how many groups the agents run in. Zero is one per worker.
	Cohorts int `yaml:"cohorts"`
	// Workers is how many workers a distributed run needs before it starts.
	Workers int `yaml:"workers"`
	// Lease is the length that every claim and heartbeat asks for.
	Lease Duration `yaml:"lease"`
	// Duration is the time under load. Phases are scaled to fill it.
	Duration Span `yaml:"duration"`
	// Rate is the tasks created a second. Zero keeps about half the agents busy.
	Rate Rate `yaml:"rate"`
	// Work is the mean time that an agent spends on a task.
	Work Span `yaml:"work"`
	// Heartbeat is the time between an agent's renewals.
	Heartbeat Span `yaml:"heartbeat"`
	// Poll is the time between an idle agent's claims.
	Poll Span `yaml:"poll"`
	// Payload is the size of a task's body.
	Payload Size `yaml:"payload"`
	// Mix weighs what an agent does on each turn. A weight left out is 0.
	Mix Mix `yaml:"mix"`
	// Phases are the stretches of the load, in order.
	Phases []Phase `yaml:"phases,omitempty"`
	// Races sets up calls that several agents fire at one instant.
	Races Races `yaml:"races,omitempty"`
	// Faults are what goes wrong on purpose.
	Faults []Fault `yaml:"faults,omitempty"`
	// Overlap lets all the faults coincide.
	Overlap bool `yaml:"overlap,omitempty"`

	// Timeout is how long an agent waits for an answer.
	Timeout Duration `yaml:"timeout"`
	// MaxOutage is how long the target may give no answers before the run ends.
	MaxOutage Duration `yaml:"max_outage"`
	// Thresholds are limits that the run must keep.
	Thresholds []Threshold `yaml:"thresholds,omitempty"`
	// FailFast ends the run at the first violation.
	FailFast bool `yaml:"fail_fast,omitempty"`
	// OnViolation runs once, at the first violation.
	OnViolation Command `yaml:"on_violation,omitempty"`
	// Settle shapes the end of the run.
	Settle Settle `yaml:"settle,omitempty"`
	// MaxHistory caps the history on disk.
	MaxHistory Size `yaml:"max_history"`
	// Capacity shapes the search of the capacity command.
	Capacity Capacity `yaml:"capacity,omitempty"`

	// Steps make the file a script for `leasesoak replay`, which has no load.
	Steps Script `yaml:"steps,omitempty"`
	// Breaks names the invariant, or the hazard, that the steps were seen to break.
	Breaks string `yaml:"breaks,omitempty"`
	// Seen is how often they did, which sets how many tries a replay needs to pass.
	Seen Seen `yaml:"seen,omitempty"`

	// typed holds the secrets that were typed into the scenario. The fields above refer to them by name.
	typed secrets.Environment
	// places has pairs of a key and the same with where it was written.
	places []string
}

// Target is the fabric under test. With no URL or command it is the reference
// server. Its texts may hold ${NAME} references.
type Target struct {
	// Driver follows from the URL's scheme unless it is given.
	Driver string `yaml:"driver,omitempty"`
	// URL is one endpoint or a list of equivalent ones.
	URL List `yaml:"url,omitempty"`
	// Command is the program that a driver talks to, such as an MCP server on stdio.
	Command Command `yaml:"command,omitempty"`
	// Headers go on every HTTP request.
	Headers map[string]string `yaml:"headers,omitempty"`
	// HTTP is 1.1 or 2. The default is 1.1, unless a server with TLS takes only 2.
	HTTP string `yaml:"http,omitempty"`
	// TLS names the PEM files for a secure connection.
	TLS TLS `yaml:"tls,omitempty"`
	// Credentials gives each agent a secret of its own.
	Credentials Credentials `yaml:"credentials,omitempty"`
	// ReplicaHeader is the HTTP reply header that names the replica.
	ReplicaHeader string `yaml:"replica_header,omitempty"`
	// Guarantees override what the driver declares.
	Guarantees map[string]string `yaml:"guarantees,omitempty"`
	// Options are the driver's own settings.
	Options Options `yaml:"options,omitempty"`
	// Start lists the processes that the run starts, and faults can kill, pause or restart.
	Start []Process `yaml:"start,omitempty"`
	// Leader prints the name of the started process that leads, or the port of its ready address.
	Leader Command `yaml:"leader,omitempty"`
	// Reference sets up the built-in target.
	Reference Reference `yaml:"reference,omitempty"`
}

// Reference sets up the built-in target.
type Reference struct {
	// Flaws are names, each with an optional rate: racy-claim=0.01.
	Flaws List `yaml:"flaws,omitempty"`
	// Features adds fail, attempts, delays, groups, unique tasks, priority, batches and waiting claims.
	Features bool `yaml:"features,omitempty"`
	// Guarantees are what it promises in place of its usual ones, and then behaves by.
	Guarantees map[string]string `yaml:"guarantees,omitempty"`
	// ServiceTime is how long each call takes, for a known capacity.
	ServiceTime Duration `yaml:"service_time,omitempty"`
	// Concurrency is how many calls it serves at once.
	Concurrency int `yaml:"concurrency,omitempty"`
}

// Each of these parts of a scenario is defined by the package that acts on it.
type (
	// Mix weighs what an agent does on each turn.
	Mix = agents.Mix
	// Races sets up calls that several agents fire at one instant.
	Races = agents.Races
	// Phase is a stretch of the load. Zero Agents or Rate are the scenario's.
	Phase = agents.PhaseOf[Span]
	// Rate is tasks a second, or MaxRate.
	Rate = agents.Rate
	// TLS names the PEM files for a secure connection.
	TLS = target.TLS
	// Credentials gives each agent a secret of its own.
	Credentials = target.Credentials
	// Command is a program and its arguments.
	Command = target.Command
	// Process is a part of the target that the run starts and stops.
	Process = faults.Process
	// Fault is something that goes wrong on purpose.
	Fault = faults.Fault
	// Duration is a length of time.
	Duration = units.Duration
	// Span is a length of time, or a number of leases.
	Span = units.Span
	// Size is a number of bytes.
	Size = units.Size
)

// MaxRate is the rate that is spelled "max".
const MaxRate = agents.MaxRate

// Settle shapes the end of a run.
type Settle struct {
	// Deadline bounds settling. Zero follows from the lease and the guarantees.
	Deadline Span `yaml:"deadline,omitempty"`
	// Quick stages no untested case that would mean waiting for a lease.
	Quick bool `yaml:"quick,omitempty"`
	// Commands run, and with Restart the started target restarts, between two
	// readings of every task, which must agree.
	Commands []Command `yaml:"commands,omitempty"`
	// Restart restarts the started target between the two readings.
	Restart bool `yaml:"restart,omitempty"`
}

// List is one text or several.
type List []string

// Options is a driver's settings as YAML text, with references unexpanded.
type Options string

// Processes returns those that a fault can strike: the started ones, and a job library's consumer.
func (s *Scenario) Processes() []Process {
	if !s.Target.IsLibrary() {
		return s.Target.Start
	}
	return append(slices.Clip(s.Target.Start), Process{Name: faults.Consumer, Command: s.Target.consumerCommand()})
}

// FaultSchedule returns what the run's faults are planned from, under the lease really granted.
func (s *Scenario) FaultSchedule(lease time.Duration) faults.Schedule {
	return faults.Schedule{
		Faults: s.Faults, Seed: s.Seed, Lease: lease, Duration: s.Duration.Of(lease),
		HasNetwork: len(s.Target.URL) > 0, Processes: s.Processes(), OfLibrary: s.Target.IsLibrary(), Overlap: s.Overlap,
	}
}

// LeaderCommand returns the command that finds the leader for a fault, if there is one.
func (s *Scenario) LeaderCommand(f Fault) Command {
	if len(f.Leader) > 0 {
		return f.Leader
	}
	return s.Target.Leader
}
