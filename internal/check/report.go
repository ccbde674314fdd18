package check

import (
	"cmp"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/jobs"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Report is what the checker has found so far. Its lists are bounded and its
// totals exact.
type Report struct {
	Calls uint64 `json:"calls"`
	// Tasks counts the tasks seen, and ViolatingTasks those with a violation.
	Tasks          uint64 `json:"tasks"`
	ViolatingTasks uint64 `json:"violating_tasks"`
	// Features are those that the history was judged to have.
	Features fabric.Features `json:"features,omitempty"`
	// Invariants holds every one, always in the same order.
	Invariants []Invariant `json:"invariants"`
	Hazards    []Hazard    `json:"hazards"`
	// Witnesses are the first few of each broken invariant, then of each hazard.
	Witnesses []Witness `json:"witnesses"`
	// Voided counts findings withdrawn because a call was reported late.
	Voided uint64 `json:"voided"`
	// Library is set for the history of a job library or a lock.
	Library *jobs.Report `json:"library,omitempty"`
	// Answers are the target's words to the calls that were not ok.
	Answers []Answer `json:"answers,omitempty"`
}

// Invariant is one rule's tally.
type Invariant struct {
	Name string `json:"name"`
	// Checked counts the cases in which a broken fabric would have been caught.
	Checked    uint64 `json:"checked"`
	Violations uint64 `json:"violations"`
	// Undecided counts the cases in which time or an outcome was too uncertain.
	Undecided uint64 `json:"undecided"`
	// NotApplicable says why the rule cannot be tested on this fabric.
	NotApplicable string `json:"not_applicable,omitempty"`
	// UntestedPart says what of a tested rule was never reached.
	UntestedPart string `json:"untested_part,omitempty"`
}

// Add counts in the same rule's tally from another history.
func (i *Invariant) Add(other Invariant) {
	switch {
	case i.Checked == 0 || i.Name == reclaimableRule.name:
		// The part of reclaimable is tasks that were late, which no other history makes up for.
		i.UntestedPart = cmp.Or(i.UntestedPart, other.UntestedPart)
	case other.Checked > 0 && other.UntestedPart == "":
		i.UntestedPart = ""
	}
	i.Checked, i.Violations, i.Undecided = i.Checked+other.Checked, i.Violations+other.Violations, i.Undecided+other.Undecided
}

// Hazard is something risky that the fabric never promised to prevent.
type Hazard struct {
	Name        string `json:"name"`
	Count       uint64 `json:"count"`
	Explanation string `json:"explanation"`
}

// Witness is the evidence for one violation or hazard.
type Witness struct {
	// Exactly one of Invariant and Hazard is set.
	Invariant string `json:"invariant,omitempty"`
	Hazard    string `json:"hazard,omitempty"`
	Task      string `json:"task"`
	// TargetTask is the target's own id for the task, where known.
	TargetTask string `json:"target_task,omitempty"`
	// Sentence says what happened, with the numbers.
	Sentence string `json:"sentence"`
	// ExplainedBy is a weaker guarantee under which these calls would break no rule.
	ExplainedBy string `json:"explained_by,omitempty"`
	// From and To bound the stretch of time that cannot have been, in seconds.
	From float64 `json:"from_s"`
	To   float64 `json:"to_s"`
	// Calls are the few that prove it, for people to read.
	Calls []WitnessCall `json:"calls"`
	// File is where the witness's own history was saved, within the run folder.
	File string `json:"file,omitempty"`
	// Header and Records are that history: checked alone, it has the same finding.
	Header  history.Header   `json:"-"`
	Records []history.Record `json:"-"`
}

// WitnessCall is one call or event of a witness, with what leads to it in the
// target's logs.
type WitnessCall struct {
	Agent string `json:"agent,omitempty"`
	// Task is set where it is not the witness's own.
	Task string `json:"task,omitempty"`
	// Options are the call's delay, group and so on, in words.
	Options string `json:"options,omitempty"`
	// Op is the call's kind or the event's.
	Op      string    `json:"op"`
	Outcome string    `json:"outcome,omitempty"`
	Start   float64   `json:"start_s"`
	End     float64   `json:"end_s"`
	SentAt  time.Time `json:"sent_at,omitzero"`
	Lease   float64   `json:"lease_s,omitempty"`
	Token   string    `json:"token,omitempty"`
	Status  string    `json:"status,omitempty"`
	Request string    `json:"request,omitempty"`
	Replica string    `json:"replica,omitempty"`
	// Answer is what the target said to a call that was not ok.
	Answer string `json:"answer,omitempty"`
}
