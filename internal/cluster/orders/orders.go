// Package orders is what workflows and activities say to each other: names and
// small payloads. All of it is stored in Temporal's history, so it holds no
// secret, call or histogram, and its names and fields must keep their meaning.
package orders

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
	Fatal = "Fatal"
)

// Order names a soak.
type Order struct {
	Run string
	// Folder is a trial's place within the run folder; empty for a plain run.
	Folder string
}

// Shape is what Prepare found. It has no cohorts if the run cannot go on.
type Shape struct {
	Cohorts  int
	Duration time.Duration
	Faults   bool
}

// Watch asks the judge for its progress after a while, or once the load is over.
type Watch struct {
	Order
	For time.Duration
}

// Watched is the answer to a Watch.
type Watched struct {
	Progress bus.Progress
	Over     bool
}

// Cohort names a soak's cohort, from 1.
type Cohort struct {
	Order
	Number int
	// Among is how many cohorts the soak has.
	Among int `json:",omitempty"`
	// Deaf lists the task queues whose workers were there but did not take it.
	Deaf []string `json:",omitempty"`
}

// Placement says which task queue takes a cohort; none if the load is over.
type Placement struct {
	Queue string
}

// Reason is why a run must end without a pass.
type Reason struct {
	Order
	Text string
	// Usage says that the user's setup is at fault.
	Usage bool
}

// Fault names a soak's fault: for NextFault the one before, if any.
type Fault struct {
	Order
	Planned *faults.Planned
}

// Due is the next fault and how far off it is. It has none if there are no more.
type Due struct {
	Planned *faults.Planned
	In      time.Duration
}

// Round names one of a search's rounds of trials, from 0.
type Round struct {
	Order
	Number int
}
