// Package stored is the schema of the checker's checkpoint, and nothing else.
//
// It is written as gob, which goes by field names. So a field here is never renamed,
// retyped or given another meaning; testdata/fields.txt holds that. A field may be
// added, if its zero value means what older checkpoints meant. Calls, outcomes,
// statuses and events have the numbers of the history format. Invariants and hazards
// go by name.
package stored

import (
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Checkpoint is a checker, or a further part of one, which has only Tasks.
type Checkpoint struct {
	Memory Memory
	Agenda []Scheduled
	// Tasks are some of the live ones.
	Tasks []*Task
}

// Scheduled is a call in flight, with the time at which it is judged.
type Scheduled struct {
	At   time.Duration
	Call struct {
		Record        Record
		Number        uint64
		Slot          int
		Due, Shortest time.Duration
		Lapsed        Instant
	}
}

// Memory is all but the calls in flight.
type Memory struct {
	// Header is version 1's, and HeaderJSON that of later ones.
	Header                               history.HeaderV1
	HeaderJSON                           []byte
	Now, Reached, LongestLease, LastPoll time.Duration
	Sequence, Calls, Unpolled            uint64
	Late                                 []Record
	Answers                              []Answer
	Tasks                                Registry
	Ambient                              Surroundings
	Findings                             Findings
	Excused                              []history.TaskID
	Drought                              struct {
		Last    Poll
		Samples []Poll
		Granted time.Duration
	}
	Clock struct {
		Least, Most, Stepped time.Duration
		Known                bool
	}
	Exhausted, Delayed, Outlasted bool
	LapsedCalls, LapsedFrom       uint32
	Overdue                       uint64
	Ungranted                     int
	Waits                         []Span
	Urgent                        []history.TaskID
	// Groups and Values are nil in older checkpoints.
	Groups, Values *Families
	// Jobs is the state of a job library's tracker, which has its own schema.
	Jobs []byte
}

// Families are all the groups, or all the unique values.
type Families struct {
	ByName           map[string]*Family
	Emptied          []string
	Unsure, Occupied time.Duration
}

// Family is the tasks that share one.
type Family struct {
	Members                      []history.TaskID
	Unsure, Occupied, AheadSince time.Duration
	Ahead                        history.TaskID
	Listed                       bool
}

// Member is a task's place in a family.
type Member struct {
	Name         string
	Start, End   time.Duration
	Left, Tested bool
	PassedBy     *Entry
}

// Options are what a create or a claim asked for.
type Options struct {
	Delay, Wait   time.Duration
	Group, Unique string
	Priority, Max int
}

// Record is a call or an event.
type Record struct {
	Start, End, Lease, Deadline, DeadlineStep, By time.Duration
	Agent, Holder                                 history.AgentID
	Task                                          history.TaskID
	Token                                         uint64
	HasToken                                      bool
	Request                                       uint32
	Event                                         history.Event
	Op                                            fabric.Op
	Outcome                                       fabric.Outcome
	Status                                        fabric.Status
	TargetTask, Replica, Answer                   string
	Names                                         *Names
	Options                                       *Options
}

// Names are a user's own spellings.
type Names struct{ Agent, Task, Holder, Token string }

// Entry is a record with its place in the order of arrival.
type Entry struct {
	Record Record
	Number uint64
}

// Poll is an empty claim_next.
type Poll struct {
	Call  Entry
	Dry   time.Duration
	Count uint64
}

// Answer counts one wording of the target's.
type Answer struct {
	Call    fabric.Op
	Outcome fabric.Outcome
	Text    string
	Count   uint64
}

// Registry is the live and the retired tasks.
type Registry struct {
	// Live is where versions 1 and 2 had the live tasks.
	Live                                   map[history.TaskID]*Task
	Count                                  uint64
	Finished, Doubted                      []history.TaskID
	Retired, Invalidated, Ended, Forgotten *roaring64.Bitmap
	// Dead is nil in older checkpoints.
	Dead *roaring64.Bitmap
}

// Task is a live task. Ripens is its time in the queue of free tasks.
type Task struct {
	ID                                                         history.TaskID
	TargetTask, Name                                           string
	First, LastStart, Seen, Horizon, Changed, Locked, Inferred time.Duration
	Shortest, Longest, Expiry, EarlyExpiry, Ripens, BusySince  time.Duration
	// FirstExpiry is zero in older checkpoints, which is not known.
	FirstExpiry                                           time.Duration
	Exists, Judged, Unborn, Granted, Tokened, AnyClaimant bool
	Sealed, Stuck, Overdue, Finished, Doubted, Delayed    bool
	Failed                                                bool
	Due                                                   Instant
	Priority                                              int
	Group, Value                                          *Member
	States                                                []State
	Claimants                                             []Claimant
	Works                                                 []Work
	Quote                                                 *Quote
	Excuse                                                *Excuse
	Trail                                                 struct {
		// Packed stands for Entries from version 3 on, where package witness can pack them.
		Packed   []byte
		Entries  []Entry
		Lost     time.Duration
		Whole    bool
		Recalled fabric.Status
	}
}

// State is one way that a task may stand. Phase is zero for a task that is not created.
type State struct {
	Lease struct {
		Earliest, Latest, Since, Timed    time.Duration
		Holder                            history.AgentID
		Token                             uint64
		HasToken, Blind, Unsized, Counted bool
	}
	Last                                                    struct{ Absent, Proposed, Open, Claimed, Busy, Dead time.Duration }
	NextToken                                               uint64
	Done                                                    uint16
	Excused, Stale, UsedLostClaim                           uint8
	Phase                                                   fabric.Status
	Fell, Delivered, SpentByLost, SpentInferred, NeededSkew bool
	SpentLeast, SpentMost                                   uint16
	DueFrom, DueBy, DueTimedFrom, DueTimedBy                Instant
}

// Instant is a time whose zero value is "never".
type Instant struct {
	Known bool
	At    time.Duration
}

// Claimant is a claim that succeeded, or may have.
type Claimant struct {
	Agent              history.AgentID
	Start, End         time.Duration
	Token              uint64
	HasToken, Answered bool
}

// Work is a stretch of an agent's work.
type Work struct {
	Agent      history.AgentID
	Name       string
	End, After time.Duration
	Counted    bool
}

// Quote is a deadline that the target gave.
type Quote struct {
	Start, End, Deadline, Step time.Duration
	Replica                    string
}

// Excuse is an answer that only a lost claim explains.
type Excuse struct {
	From time.Duration
	Call Entry
}

// Surroundings are what may affect any task.
type Surroundings struct {
	Gap, Fault, Faulted, Drop, Until, Blocked time.Duration
	Stalls                                    []Span
	Skews                                     []Skew
	Disconnected                              AgentTimes
	Events, Unnamed, Harmless                 []Note
	Blind                                     struct {
		From, Until, Before, Shortest, Longest, Uncounted time.Duration
		Due                                               AgentTimes
		Lapses                                            []time.Duration
	}
}

// Span is a stretch of time.
type Span struct{ Start, End time.Duration }

// Skew is a span in which a wall clock was off.
type Skew struct {
	Span Span
	By   time.Duration
}

// AgentTimes holds a time for each agent.
type AgentTimes struct {
	Each              map[history.AgentID]time.Duration
	Everybody, Latest time.Duration
}

// Note is a record that may bear on any task.
type Note struct {
	Entry Entry
	Due   time.Duration
}

// Findings are the violations and hazards.
type Findings struct {
	Tallies             []Tally
	Violations, Hazards []Finding
	Voided              uint64
	Violators           *roaring64.Bitmap
	// The arrays are version 1's Tallies, by position.
	Count              [12]uint64
	Checked, Undecided [9]uint64
	Witnesses          [12][]KeptWitness
}

// Tally counts one invariant or hazard.
type Tally struct {
	Name                      string
	Found, Checked, Undecided uint64
	Witnesses                 []KeptWitness
}

// Finding is one violation or hazard. Kind is an index of the checkpoint's own Tallies.
type Finding struct {
	Kind         uint8
	Task         history.TaskID
	Agent        history.AgentID
	At, Inferred time.Duration
	Crowded      bool
}

// KeptWitness is a finding with its evidence.
type KeptWitness struct {
	Finding Finding
	Witness struct {
		Invariant, Hazard, Task, TargetTask, Sentence, ExplainedBy string
		From, To                                                   float64
		Calls                                                      []WitnessCall
		Header                                                     history.HeaderV1
		HeaderJSON                                                 []byte
		Records                                                    []Record
	}
}

// WitnessCall is one row of a witness.
type WitnessCall struct {
	Agent, Op, Outcome, Token, Status, Request, Replica, Answer, Task, Options string
	Start, End, Lease                                                          float64
	SentAt                                                                     time.Time
}
