// Package workflowapi holds the names of the Temporal workflows and activities,
// and their inputs and results.
//
// Temporal stores all of it in a workflow's history, and a run that was killed is
// resumed from that. So it holds no secret, call or histogram, and neither a name's
// value nor a field's JSON name may change.
package workflowapi

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// The workflows that a user starts.
const (
	Soak     = "Soak"
	Hunt     = "Hunt"
	Capacity = "Capacity"
)

// ProgressQuery asks a Soak workflow how it stands.
const ProgressQuery = "progress"

// The activities. All but RunCohort run in the process that holds the run
// folder, and all may be repeated.
const (
	Prepare   = "Prepare"
	Judge     = "Judge"
	Place     = "Place"
	RunCohort = "RunCohort"
	Abort     = "Abort"
	NextFault = "NextFault"
	Inject    = "Inject"
	Heal      = "Heal"
	Settle    = "Settle"
	Conclude  = "Conclude"
	NextRound = "NextRound"
)

// The types of a RunCohort error that ends the run.
const (
	// Unfit says that the worker is not set up for the scenario.
	Unfit = "Unfit"
	// Fatal is any other error that another try would only repeat.
	Fatal = "Fatal"
)

// SoakID names a soak, which is a plain run or one trial of a search.
type SoakID struct {
	Run string
	// Folder is a trial's place within the run folder; empty for a plain run.
	Folder string
}

// WorkflowID is the id of the soak's workflow on Temporal.
func (id SoakID) WorkflowID() string { return "leasesoak-" + id.Run }

// Prepared is the result of Prepare. It has no cohorts if the run cannot go on.
type Prepared struct {
	Cohorts int
	// Faults says that there are some in lane 0, and Overlapping lists the other lanes.
	Faults      bool
	Overlapping []int `json:",omitempty"`
}

// ProgressReply is the result of Judge, which answers once the load is over.
type ProgressReply struct {
	Progress bus.Progress
	Over     bool
}

// Cohort names a soak's cohort, from 1. It is the input of Place and RunCohort.
type Cohort struct {
	SoakID
	Number int
	// Among is how many cohorts the soak has.
	Among int `json:",omitempty"`
	// Unresponsive lists the task queues, oldest first, whose workers said that
	// they were there but did not take the cohort.
	Unresponsive []string `json:"Deaf,omitempty"`
}

// Placement is the result of Place: the task queue that takes a cohort, or none
// if the load is over.
type Placement struct {
	Queue string
}

// AbortReason is the input of Abort: why a run must end without a pass.
type AbortReason struct {
	SoakID
	Text string
	// Usage says that the user's setup is at fault.
	Usage bool
}

// Fault names the fault to Inject, or for NextFault the one before, if any. Heal goes by the lane.
type Fault struct {
	SoakID
	Lane    int `json:",omitempty"`
	Planned *faults.Planned
}

// DueFault is the result of NextFault. Planned is nil if there are no more.
type DueFault struct {
	Planned *faults.Planned
	In      time.Duration
}

// Round names one of a search's rounds of trials, from 0.
type Round struct {
	SoakID
	Number int
}
