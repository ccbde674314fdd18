// Package scenario reads, checks and writes the YAML that describes a run. It
// knows no driver, and starts nothing.
package scenario

import "time"

// Format is the version of the scenario file.
const Format = 1

// Scenario describes a run. After loading, every default is filled in.
type Scenario struct {
	Format int    `yaml:"format"`
	Name   string `yaml:"name"`
	// Seed fixes every choice. Zero draws one when the run starts.
	Seed   uint64 `yaml:"seed"`
	Target Target `yaml:"target"`

	Agents int `yaml:"agents"`
	// Cohorts is how many groups the agents run in. Zero is one per worker.
	Cohorts int `yaml:"cohorts"`
	// Workers is how many workers a distributed run needs before it starts.
	Workers int      `yaml:"workers"`
	Lease   Duration `yaml:"lease"`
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
	Payload Size    `yaml:"payload"`
	Mix     Mix     `yaml:"mix"`
	Phases  []Phase `yaml:"phases,omitempty"`
	Races   Races   `yaml:"races,omitempty"`
	Faults  []Fault `yaml:"faults,omitempty"`

	// Timeout is how long an agent waits for an answer.
	Timeout Duration `yaml:"timeout"`
	// MaxOutage is how long the target may give no answers before the run ends.
	MaxOutage  Duration    `yaml:"max_outage"`
	Thresholds []Threshold `yaml:"thresholds,omitempty"`
	FailFast   bool        `yaml:"fail_fast,omitempty"`
	// OnViolation runs once, at the first violation.
	OnViolation Command `yaml:"on_violation,omitempty"`
	Settle      Settle  `yaml:"settle,omitempty"`
	// MaxHistory caps the history on disk.
	MaxHistory Size     `yaml:"max_history"`
	Capacity   Capacity `yaml:"capacity,omitempty"`
}

// Target is the fabric under test. With no URL or command it is the reference
// server. Its texts may hold ${NAME} references.
type Target struct {
	// Driver follows from the URL's scheme unless it is given.
	Driver string `yaml:"driver,omitempty"`
	// URL is one endpoint or a list of equivalent ones.
	URL List `yaml:"url,omitempty"`
	// Command is the program that a driver talks to, such as an MCP server on stdio.
	Command       Command           `yaml:"command,omitempty"`
	Headers       map[string]string `yaml:"headers,omitempty"`
	TLS           TLS               `yaml:"tls,omitempty"`
	Credentials   Credentials       `yaml:"credentials,omitempty"`
	ReplicaHeader string            `yaml:"replica_header,omitempty"`
	// Guarantees override what the driver declares.
	Guarantees map[string]string `yaml:"guarantees,omitempty"`
	// Options are the driver's own settings.
	Options Options `yaml:"options,omitempty"`
	// Start lists the processes that the run starts, and faults can strike.
	Start     []Process `yaml:"start,omitempty"`
	Reference Reference `yaml:"reference,omitempty"`
}

// TLS names the PEM files for a secure connection.
type TLS struct {
	CA         string `yaml:"ca,omitempty"`
	Cert       string `yaml:"cert,omitempty"`
	Key        string `yaml:"key,omitempty"`
	ServerName string `yaml:"server_name,omitempty"`
}

// Credentials gives each agent a secret of its own, on the worker that runs it.
type Credentials struct {
	// File has a secret on each line, shared out by the agent's number.
	File string `yaml:"file,omitempty"`
	// Command prints one secret; {agent} and {number} stand for the agent.
	Command Command `yaml:"command,omitempty"`
	// Header carries Prefix and the secret. The default is a bearer token.
	Header string `yaml:"header,omitempty"`
	Prefix string `yaml:"prefix,omitempty"`
}

// Process is a part of the target that the run starts and stops.
type Process struct {
	Name string `yaml:"name"`
	// Setup runs once, before the first start. In it and in Command, {dir} is a
	// folder of the process's own within the run folder.
	Setup   Command           `yaml:"setup,omitempty"`
	Command Command           `yaml:"command"`
	Env     map[string]string `yaml:"env,omitempty"`
	// Ready is a host:port that accepts connections, or a URL that answers 200,
	// once the process is up.
	Ready string `yaml:"ready"`
}

// Reference sets up the built-in target.
type Reference struct {
	// Flaws are names, each with an optional rate: racy-claim=0.01.
	Flaws List `yaml:"flaws,omitempty"`
	// ServiceTime and Concurrency give it a known capacity.
	ServiceTime Duration `yaml:"service_time,omitempty"`
	Concurrency int      `yaml:"concurrency,omitempty"`
}

// Mix weighs what an agent does on each turn.
type Mix struct {
	Finish     float64 `yaml:"finish"`
	FinishLate float64 `yaml:"finish_late"`
	Release    float64 `yaml:"release"`
	Abandon    float64 `yaml:"abandon"`
	Disconnect float64 `yaml:"disconnect"`
	Zombie     float64 `yaml:"zombie"`
	Reclaim    float64 `yaml:"reclaim"`
	Audit      float64 `yaml:"audit"`
}

// Phase is a stretch of the load. Zero Agents or Rate are the scenario's.
type Phase struct {
	Name     string `yaml:"name"`
	Duration Span   `yaml:"duration"`
	Agents   int    `yaml:"agents,omitempty"`
	Rate     Rate   `yaml:"rate,omitempty"`
	// Ramp moves there evenly from the phase before, or from nothing.
	Ramp bool `yaml:"ramp,omitempty"`
}

// Races sets up calls that several agents fire at one instant.
type Races struct {
	// Rate is the races begun a second.
	Rate float64 `yaml:"rate"`
	// Rivals is how many agents claim in each.
	Rivals int `yaml:"rivals"`
	// The rest weigh the kinds of race.
	Stampede           float64 `yaml:"stampede"`
	Ambush             float64 `yaml:"ambush"`
	ReleaseClaim       float64 `yaml:"release_claim"`
	InvalidateComplete float64 `yaml:"invalidate_complete"`
	AdmitClaim         float64 `yaml:"admit_claim"`
}

// FaultKind is what a fault does.
type FaultKind string

// The kinds of fault: on the network, on a started process, or the user's own.
const (
	FaultDelay     FaultKind = "delay"
	FaultLostReply FaultKind = "lost_reply"
	FaultReset     FaultKind = "reset"
	FaultPartition FaultKind = "partition"
	FaultKill      FaultKind = "kill"
	FaultPause     FaultKind = "pause"
	FaultRestart   FaultKind = "restart"
	FaultCommand   FaultKind = "command"
	// FaultRandom draws, each time, one of the kinds that the target allows.
	FaultRandom FaultKind = "random"
)

// Fault is something that goes wrong on purpose, at a time under load.
type Fault struct {
	Kind FaultKind `yaml:"kind"`
	At   Span      `yaml:"at,omitempty"`
	// Every repeats the fault; with no At, the seed varies the times.
	Every Span `yaml:"every,omitempty"`
	For   Span `yaml:"for"`
	// Share is the part of the agents that a network fault strikes.
	Share float64 `yaml:"share,omitempty"`
	// Delay is what a delay fault adds in each direction.
	Delay Span `yaml:"delay,omitempty"`
	// Process names what to kill, pause or restart; the seed picks otherwise.
	Process string  `yaml:"process,omitempty"`
	Inject  Command `yaml:"inject,omitempty"`
	Heal    Command `yaml:"heal,omitempty"`
	// Restarts says that the commands restart the target, so on_restart applies.
	Restarts bool `yaml:"restarts,omitempty"`
}

// Settle shapes the end of a run.
type Settle struct {
	// Deadline bounds settling. Zero follows from the lease and the guarantees.
	Deadline Span `yaml:"deadline,omitempty"`
	// Commands run, and with Restart the started target restarts, between two
	// readings of every task, which must agree.
	Commands []Command `yaml:"commands,omitempty"`
	Restart  bool      `yaml:"restart,omitempty"`
}

// Command is a program and its arguments. In YAML it is a list, or one string
// split as a shell would split it.
type Command []string

// List is one text or several.
type List []string

// Options is a driver's settings as YAML text, with references unexpanded.
type Options string

// Duration is a length of time: 500ms, 2m, 7d, or bare seconds.
type Duration time.Duration

// Size is a number of bytes: 256, 4KB, 10GB.
type Size int64

// Rate is tasks a second, or MaxRate.
type Rate float64

// MaxRate, spelled "max", creates tasks as fast as the agents finish them.
const MaxRate Rate = -1

// Span is a [Duration], or a multiple of the lease such as "0.5 leases".
type Span struct {
	Fixed  time.Duration
	Leases float64
}

// Of returns the span's length under the given lease.
func (s Span) Of(lease time.Duration) time.Duration {
	return s.Fixed + time.Duration(s.Leases*float64(lease))
}
