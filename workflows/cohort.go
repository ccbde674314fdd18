package workflows

import (
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

const (
	// pickupTimeout catches a worker that died between the roll call and its task.
	pickupTimeout          = 5 * time.Second
	restartPause           = 200 * time.Millisecond
	rememberedUnresponsive = 8
	// patiencePerCohort stretches the timeouts of a soak with hundreds of cohorts.
	// Their tasks queue up, and each heartbeat is a write to Temporal's database.
	patiencePerCohort = 40 * time.Millisecond
)

// keepCohort keeps one incarnation of a cohort running until the load is over.
// Temporal's own retries would send each to the same worker, so they are off.
func keepCohort(ctx workflow.Context, cohort workflowapi.Cohort) error {
	patience := time.Duration(cohort.Among) * patiencePerCohort
	for range turnsPerHistory {
		var placement workflowapi.Placement
		if err := control(ctx, workflowapi.Place, cohort).Get(ctx, &placement); err != nil || placement.Queue == "" {
			return err
		}
		err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
			TaskQueue:              placement.Queue,
			ScheduleToStartTimeout: max(pickupTimeout, patience),
			StartToCloseTimeout:    longestActivity,
			HeartbeatTimeout:       max(heartbeatTimeout, patience),
			RetryPolicy:            &temporal.RetryPolicy{MaximumAttempts: 1},
		}), workflowapi.RunCohort, cohort).Get(ctx, nil)
		if err == nil {
			return nil
		}
		if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.NonRetryable() {
			reason := workflowapi.AbortReason{SoakID: cohort.SoakID, Text: failure.Message(), Usage: failure.Type() == workflowapi.Unfit}
			return control(ctx, workflowapi.Abort, reason).Get(ctx, nil)
		}
		if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START {
			cohort.Unresponsive = append(cohort.Unresponsive[max(len(cohort.Unresponsive)-rememberedUnresponsive+1, 0):], placement.Queue)
		}
		if err := workflow.Sleep(ctx, restartPause); err != nil {
			return err
		}
	}
	return workflow.NewContinueAsNewError(ctx, cohortWorkflow, cohort)
}
