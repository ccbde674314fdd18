package workflows

import (
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/worker"
)

// The histories are those of real runs. If one no longer replays, runs that a
// release left unfinished could not be resumed: guard the change with
// workflow.GetVersion rather than recording them again.
func TestRecordedHistoriesReplay(t *testing.T) {
	for _, name := range []string{"soak", "cohort", "faults", "search"} {
		replayer := worker.NewWorkflowReplayer()
		Register(replayer, nil)
		if err := replayer.ReplayWorkflowHistoryFromJSONFile(quiet, filepath.Join("testdata", name+".json")); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
