package cluster

import (
	"context"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// EndIfTooManyChildren ends a workflow that has more children than the server allows,
// after passing the reason to tell. Temporal would otherwise retry it for ever.
func EndIfTooManyChildren(ctx context.Context, temporal client.Client, namespace, workflowID string, tell func(reason string)) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// A server that does not answer has turned nothing down, and the nil reply holds no event.
	description, _ := temporal.DescribeWorkflowExecution(ctx, workflowID, "")
	if description.GetPendingWorkflowTask().GetAttempt() < 2 {
		return
	}
	latest, _ := temporal.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
		Namespace: namespace, Execution: description.GetWorkflowExecutionInfo().GetExecution(), MaximumPageSize: 5,
	})
	for _, event := range latest.GetHistory().GetEvents() {
		failed := event.GetWorkflowTaskFailedEventAttributes()
		if failed.GetCause() == enums.WORKFLOW_TASK_FAILED_CAUSE_PENDING_CHILD_WORKFLOWS_LIMIT_EXCEEDED {
			reason := fmt.Sprintf("the run has more cohorts than Temporal allows (%s): lower cohorts, or raise its limit.numPendingChildExecutions.error", failed.GetFailure().GetMessage())
			tell(reason)
			// If this fails, the next call finds the workflow as it was.
			_ = temporal.TerminateWorkflow(ctx, workflowID, "", reason)
			return
		}
	}
}
