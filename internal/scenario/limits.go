package scenario

import (
	"time"
)

// The limits of a run.
const (
	MaxAgents = 10_000_000
	// MaxCohorts is how many children Temporal lets a workflow have running, less
	// one for the faults.
	MaxCohorts = 2000 - 1
	// maxCohortAgents is how many agents of one cohort a history can number.
	maxCohortAgents = 1 << 20
)

const (
	maxFileSize = 1 << 20
	maxDepth    = 32
	// maxValues and maxFileSize also bound what aliases expand to.
	maxValues = 100_000

	// maxPhaseName is small because the name is in every report of progress, on
	// NATS and in the workflow's history.
	maxPhaseName = 1000

	maxPayload = 1 << 20
	maxRate    = 1e9
	maxWeight  = 1e9
	minLease   = 10 * time.Millisecond
	maxSpan    = 3650 * day
)
