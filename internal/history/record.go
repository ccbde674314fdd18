// Package history is the record of a run: calls and events, their compact
// form on the wire and on disk, and JSON Lines. It does not judge them.
package history

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Event is something other than a call.
type Event uint8

// The kinds of event. A record with NoEvent is a call.
const (
	NoEvent Event = iota
	Restart
	Fault
	Disconnect
	Work
	Gap
	Settle
	// The next five befall a job library's consumer, which is their agent. A Starve
	// without one may have struck any consumer, or the target.
	Kill
	Crash
	Term
	Pause
	Starve
	// Clock says that a wall clock was off by up to [Record.By]: its agent's, or else one of the target's.
	Clock
)

// Record is one call or event. Start and End count from [Header.Origin] and
// are already widened by their clock error; a run rounds them outward to whole
// microseconds.
type Record struct {
	Start, End time.Duration
	Agent      AgentID
	Task       TaskID
	// Lease is granted, or asked for where the call did not succeed.
	Lease time.Duration
	// Token counts only with HasToken. An opaque token is hashed.
	Token uint64
	// Holder is whom the answer named, if anyone.
	Holder AgentID
	// Deadline is what the answer said, counted from the origin but read off
	// the target's clock. It counts only where DeadlineStep, the unit that it
	// was rounded to, is above zero.
	Deadline, DeadlineStep time.Duration
	// By is how far the clock of a [Clock] event was ahead, or if negative, behind.
	By time.Duration
	// Request is [fabric.Answer.Request].
	Request  uint32
	Event    Event
	Op       fabric.Op
	Outcome  fabric.Outcome
	Status   fabric.Status
	HasToken bool
	// TargetTask is the target's id for the task. A run gives it on creates,
	// grants and the reads of settling.
	TargetTask string
	Replica    string
	// Answer is what the target said to a call that was not ok, as one short line.
	Answer string
	// Options is nil for a call that asked for none.
	Options *Options
	// Names is set where the record came from a user's file.
	Names *Names
}

// Names are a user's own spellings of a record's numbers.
type Names struct {
	Agent, Task, Holder, Token string
}
