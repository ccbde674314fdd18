// Package scenario reads, checks and writes the YAML that describes a run. It
// knows no driver, and starts nothing.
package scenario

import "time"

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
	// Start lists the processes that the run starts, and faults can strike.
	Start []Process `yaml:"start,omitempty"`
	// Reference sets up the built-in target.
	Reference Reference `yaml:"reference,omitempty"`
}

// TLS names the PEM files for a secure connection.
type TLS struct {
	// CA holds the certificates to trust in place of the system's.
	CA string `yaml:"ca,omitempty"`
	// Cert is the client's certificate.
	Cert string `yaml:"cert,omitempty"`
	// Key is the private key of that certificate.
	Key string `yaml:"key,omitempty"`
	// ServerName is the name to verify, where it is not the URL's host.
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
	// Prefix goes before the secret.
	Prefix string `yaml:"prefix,omitempty"`
}

// Process is a part of the target that the run starts and stops.
type Process struct {
	// Name names the process in faults, and its log.
	Name string `yaml:"name"`
	// Setup runs once, before the first start. In it and in Command, {dir} is a
	// folder of the process's own within the run folder.
	Setup Command `yaml:"setup,omitempty"`
	// Command starts the process.
	Command Command `yaml:"command"`
	// Env is added to its environment.
	Env map[string]string `yaml:"env,omitempty"`
	// Ready is a host:port that accepts connections, or a URL that answers 200,
	// once the process is up.
	Ready string `yaml:"ready"`
}

// Reference sets up the built-in target.
type Reference struct {
	// Flaws are names, each with an optional rate: racy-claim=0.01.
	Flaws List `yaml:"flaws,omitempty"`
	// ServiceTime is how long each call takes, for a known capacity.
	ServiceTime Duration `yaml:"service_time,omitempty"`
	// Concurrency is how many calls it serves at once.
	Concurrency int `yaml:"concurrency,omitempty"`
}

// Mix weighs what an agent does on each turn.
type Mix struct {
	// Finish works on a task with heartbeats, and completes it.
	Finish float64 `yaml:"finish"`
	// FinishLate completes a task close to the lease's deadline.
	FinishLate float64 `yaml:"finish_late"`
	// Release gives a task back early.
	Release float64 `yaml:"release"`
	// Abandon goes silent, and lets the lease lapse.
	Abandon float64 `yaml:"abandon"`
	// Disconnect drops the connection while holding a lease.
	Disconnect float64 `yaml:"disconnect"`
	// Zombie comes back with a lease that has lapsed.
	Zombie float64 `yaml:"zombie"`
	// Reclaim claims again a task that it has lost.
	Reclaim float64 `yaml:"reclaim"`
	// Audit reads, or claims by id, overdue and finished tasks.
	Audit float64 `yaml:"audit"`
}

// Phase is a stretch of the load. Zero Agents or Rate are the scenario's.
type Phase struct {
	// Name labels the phase in reports.
	Name string `yaml:"name"`
	// Duration is its length, before the phases are scaled to fill the run.
	Duration Span `yaml:"duration"`
	// Agents is how many agents are active in it.
	Agents int `yaml:"agents,omitempty"`
	// Rate is the tasks created a second in it.
	Rate Rate `yaml:"rate,omitempty"`
	// Ramp moves there evenly from the phase before, or from nothing.
	Ramp bool `yaml:"ramp,omitempty"`
}

// Races sets up calls that several agents fire at one instant.
type Races struct {
	// Rate is the races begun a second.
	Rate float64 `yaml:"rate"`
	// Rivals is how many agents claim in each.
	Rivals int `yaml:"rivals"`
	// Stampede weighs races in which the rivals claim one free task.
	Stampede float64 `yaml:"stampede"`
	// Ambush weighs a holder's call against claims as its lease ends.
	Ambush float64 `yaml:"ambush"`
	// ReleaseClaim weighs a release against claims.
	ReleaseClaim float64 `yaml:"release_claim"`
	// InvalidateComplete weighs an invalidate against a complete.
	InvalidateComplete float64 `yaml:"invalidate_complete"`
	// AdmitClaim weighs admits against claims.
	AdmitClaim float64 `yaml:"admit_claim"`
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
	// Kind is what the fault does.
	Kind FaultKind `yaml:"kind"`
	// At is when it first strikes.
	At Span `yaml:"at,omitempty"`
	// Every repeats the fault; with no At, the seed varies the times.
	Every Span `yaml:"every,omitempty"`
	// For is how long it lasts.
	For Span `yaml:"for"`
	// Share is the part of the agents that a network fault strikes.
	Share float64 `yaml:"share,omitempty"`
	// Delay is what a delay fault adds in each direction.
	Delay Span `yaml:"delay,omitempty"`
	// Process names what to kill, pause or restart; the seed picks otherwise.
	Process string `yaml:"process,omitempty"`
	// Inject causes a command fault.
	Inject Command `yaml:"inject,omitempty"`
	// Heal ends a command fault.
	Heal Command `yaml:"heal,omitempty"`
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
	// Restart restarts the started target between the two readings.
	Restart bool `yaml:"restart,omitempty"`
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

// MaxRate is spelled "max". It creates tasks as fast as the agents finish them.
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
