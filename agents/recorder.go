package agents

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Recorder is told of everything that the agents do. It is called from many
// goroutines, but for any one agent only from one at a time.
type Recorder interface {
	// Begin waits until the agent may send, and marks its call as in flight.
	// If it returns false, the cohort may never send again.
	Begin(who Identity) bool
	// End records the call that was in flight. It must not keep the pointer.
	End(who Identity, call *Call)
	// Disconnecting records that the agent is about to hang up on a lease.
	Disconnecting(who Identity)
	// Overworked records that the agent has worked on a task until now, for the
	// given time past its lease.
	Overworked(who Identity, task fabric.Task, past time.Duration)
	// Missed counts creates that fell due but could not be sent before the end.
	Missed(calls int)
}

// Identity is a holder within its cohort.
type Identity struct {
	// Index numbers the cohort's agents from 0.
	Index int
	// Session counts how often reconnecting has made the agent a new holder.
	Session int
}

// Call is one call and its answer.
type Call struct {
	Op fabric.Op
	// Task is the one named or granted, and Token the one presented.
	Task  fabric.Task
	Token string
	// Lease is the length asked for.
	Lease  time.Duration
	Create fabric.CreateOptions
	Claim  fabric.ClaimOptions
	Answer fabric.Answer
	// Rest are the grants of a batch beyond the first, which is Answer.
	Rest []fabric.Answer
	Err  error
	// Behind is how long after it was due the call started. Lag is the part of
	// that for which the agent was not waiting on an earlier call.
	Behind, Lag time.Duration
	// Ended is when the answer came or was given up, by [monotonic.Elapsed]. Zero is now.
	Ended time.Duration
	// Cued marks a call of a race.
	Cued bool
}
