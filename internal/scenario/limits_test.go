package scenario

import (
	"testing"

	"github.com/leasesoak/leasesoak/internal/history"
)

func TestAHistoryCanNumberTheLargestRun(t *testing.T) {
	// A run uses two cohort numbers besides those of its load.
	if MaxCohorts+2 > history.MaxCohorts || maxCohortAgents != history.MaxCohortAgents {
		t.Error("the limits of a scenario do not match those of a history")
	}
}
