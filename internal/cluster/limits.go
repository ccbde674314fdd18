package cluster

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// EndIfOverrun ends a workflow, and says why, if it has more children than the
// server allows. Temporal would have it try again for ever.
func EndIfOverrun(ctx context.Context, temporal client.Client, namespace, workflowID string) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// A server that does not answer has turned nothing down, and the nil reply holds no event.
	described, _ := temporal.DescribeWorkflowExecution(ctx, workflowID, "")
	if described.GetPendingWorkflowTask().GetAttempt() < 2 {
		return nil
	}
	latest, _ := temporal.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
		Namespace: namespace, Execution: described.GetWorkflowExecutionInfo().GetExecution(), MaximumPageSize: 5,
	})
	for _, event := range latest.GetHistory().GetEvents() {
		failed := event.GetWorkflowTaskFailedEventAttributes()
		if failed.GetCause() == enums.WORKFLOW_TASK_FAILED_CAUSE_PENDING_CHILD_WORKFLOWS_LIMIT_EXCEEDED {
			cause := fmt.Errorf("the run has more cohorts than Temporal allows (%s): lower cohorts, or raise its limit.numPendingChildExecutions.error", failed.GetFailure().GetMessage())
			return errors.Join(cause, temporal.TerminateWorkflow(ctx, workflowID, "", cause.Error()))
		}
	}
	return nil
}
