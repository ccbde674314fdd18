package scenario

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// The limits of a run.
const (
	MaxAgents = 10_000_000
	// MaxCohorts leaves two of the history's numbers to the run itself.
	MaxCohorts = history.MaxCohorts - 2
)

const (
	maxFileSize = 1 << 20
	maxDepth    = 32
	// maxValues and maxFileSize also bound what aliases expand to.
	maxValues = 100_000

	maxPayload = 1 << 20
	maxRate    = 1e9
	maxWeight  = 1e9
	minLease   = 10 * time.Millisecond
	maxSpan    = 3650 * day
)
