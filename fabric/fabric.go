// Package fabric is the contract between leasesoak and a driver: the calls a
// lease fabric answers, how a call can turn out, and what the fabric promises.
//
// It knows nothing of any one target, of agents or of the checker, and imports
// the standard library only.
package fabric

import (
	"context"
	"time"
)

// Driver reaches one target. It is safe for concurrent use.
type Driver interface {
	// Prepare makes the run's namespace and learns what the target promises.
	// It runs before any load, and may run again if it was interrupted.
	Prepare(ctx context.Context, run Run) (Profile, error)
	// Open gives one agent a client with an identity of its own. It may run in
	// another process than Prepare did, so all it needs must be in the profile.
	Open(ctx context.Context, run Run, profile Profile, agent Agent) (Client, error)
	// Cleanup removes what Prepare made, and nothing else.
	Cleanup(ctx context.Context, run Run, profile Profile) error
	// Close frees this process's connections and child processes.
	Close() error
}

// Outliner is a [Driver] whose options show what it offers, so that a scenario which
// asks for more is refused without reaching the target.
type Outliner interface {
	// Outline returns the most that Prepare may. Only its Features, whether it Lacks
	// fail, and its guarantees on attempts are read.
	Outline() Profile
}

// Client makes one agent's calls, one at a time. It never retries a call, and
// returns by the context's deadline. The error decides the call's [Outcome];
// the Answer is read even beside an error, for its request number and replica.
// The error's text is stored and shown as the target's answer, so it should
// quote the target's own words, on a refusal too.
type Client interface {
	Create(ctx context.Context, key Key, payload string) (Answer, error)
	ClaimNext(ctx context.Context, lease time.Duration) (Answer, error)
	Complete(ctx context.Context, held Lease) (Answer, error)
	// Close disconnects without giving any lease back.
	Close() error
}

// Heartbeater is a [Client] that can renew a lease.
type Heartbeater interface {
	Heartbeat(ctx context.Context, held Lease, lease time.Duration) (Answer, error)
}

// Admitter is a [Client] whose created tasks wait until they are admitted.
type Admitter interface {
	Admit(ctx context.Context, task Task) (Answer, error)
}

// Claimer is a [Client] that can claim a task by its id.
type Claimer interface {
	Claim(ctx context.Context, task Task, lease time.Duration) (Answer, error)
}

// Releaser is a [Client] that can give a lease back early.
type Releaser interface {
	Release(ctx context.Context, held Lease) (Answer, error)
}

// Invalidator is a [Client] that can finish a task without holding it.
type Invalidator interface {
	Invalidate(ctx context.Context, task Task) (Answer, error)
}

// Getter is a [Client] that can read a task. A task that does not exist is an
// answer with [StatusMissing], not an error.
type Getter interface {
	Get(ctx context.Context, task Task) (Answer, error)
}

// Lister is a [Client] that can list the unfinished tasks in the run's queue,
// whoever made them.
type Lister interface {
	List(ctx context.Context) ([]Answer, error)
}

// Run is what a driver is told about the run.
type Run struct {
	// ID is lower-case letters and digits, starts with a letter, and is fit to
	// be part of a table, stream or key name.
	ID string
	// Lease is the length that every claim and heartbeat will ask for.
	Lease time.Duration
	// Payload is how many bytes every create will carry. Only Prepare is told,
	// so that it can refuse a size that the target would not take.
	Payload int
}

// Agent is whom a client is opened for.
type Agent struct {
	// Name is unique in the run: letters, digits and dots.
	Name string
	// Number is small, stays the same when the agent reconnects, and picks its
	// endpoint and credential.
	Number int
}

// Profile is what [Driver.Prepare] learned. It is stored and sent to workers,
// so it must hold no secret.
type Profile struct {
	Guarantees Guarantees `json:"guarantees"`
	// Lease is the length that the target really grants for [Run.Lease].
	Lease time.Duration `json:"lease_ns"`
	// Lacks lists calls that the client has a method for but this target, as
	// configured, does not offer.
	Lacks []Op `json:"lacks,omitempty"`
	// Features are those that this target, as configured, has.
	Features Features `json:"features,omitempty"`
	// TimeStep is the unit of delays and waits, where it is coarser than a millisecond.
	TimeStep time.Duration `json:"time_step_ns,omitempty"`
	// FixedBatch, if set, is the most tasks that every claim_next takes, on a target
	// with [FeatureBatch] that cannot be asked for another number. It is then each claim's Max.
	FixedBatch int `json:"fixed_batch,omitempty"`
	// Tokens says that grants carry a fencing token.
	Tokens bool `json:"tokens"`
	// HolderPerClient says that an agent which reconnects is a new holder.
	HolderPerClient bool `json:"holder_per_client,omitempty"`
	// ConnectionPerClient says that each client keeps a connection or a process of
	// its own, so that a run with more agents than open files is refused.
	ConnectionPerClient bool `json:"connection_per_client,omitempty"`
	// Items are the ids of a fabric whose tasks are a fixed list. Agents then
	// claim those by id, and neither create nor complete.
	Items []string `json:"items,omitempty"`
	// Consumers is how many processes of a job library the run is to start. It is
	// zero for every other target.
	Consumers int `json:"consumers,omitempty"`
	// Notes are assumptions that a reader of the verdict should know.
	Notes []string `json:"notes,omitempty"`
	// Learned carries the driver's own findings from Prepare to Open.
	Learned map[string]string `json:"learned,omitempty"`
}

// Lease is what a holder presents.
type Lease struct {
	Task  Task
	Token string
}

// Answer is what the target said. A driver leaves zero what it was not told.
type Answer struct {
	// Task is set by Create, ClaimNext and List.
	Task Task
	// Token is the fencing token of a grant: a decimal number, unless
	// [Guarantees.OpaqueTokens].
	Token string
	// Lease is the length granted, where it may differ from that asked for.
	Lease time.Duration
	// Status is set by Get and List.
	Status Status
	// Holder is the [Agent.Name] that Get showed as holding the task, where the
	// driver can tell for certain.
	Holder string
	// Deadline is the lease's end on the target's clock, and DeadlineStep the
	// unit that the target rounded it to.
	Deadline     time.Time
	DeadlineStep time.Duration
	// Request counts this client's requests from 1, where the target sees
	// "<agent name>-<Request>" as the request's id.
	Request uint32
	// Replica names the server that answered.
	Replica string
	// Waited is the time spent waiting for a pooled connection.
	Waited time.Duration
	// WireFault names a protocol rule that the reply broke, in fixed words.
	WireFault string
}
