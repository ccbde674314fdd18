package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

// search is Hunt and Capacity: it runs rounds of trials, each trial a Soak,
// until the search that reads their results asks for no more.
func search(ctx workflow.Context, round workflowapi.Round) error {
	for range turnsPerHistory {
		var trials []workflowapi.SoakID
		if err := control(ctx, workflowapi.NextRound, round).Get(ctx, &trials); err != nil || len(trials) == 0 {
			return err
		}
		var running []workflow.Future
		for _, trial := range trials {
			running = append(running, child(ctx, workflowapi.Soak, trial.WorkflowID(), trial))
		}
		for _, trial := range running {
			if err := trial.Get(ctx, nil); err != nil {
				return err
			}
		}
		round.Number++
	}
	return workflow.NewContinueAsNewError(ctx, workflow.GetInfo(ctx).WorkflowType.Name, round)
}
