// Package workflows holds the Temporal workflows that decide what runs and
// carry it through crashes: Soak, and Hunt and Capacity, which run Soak as
// child workflows.
//
// They know activities by name only. No call, batch or histogram passes through
// them, and their history is bounded however long the run.
//
// Only leasesoak itself calls [Register], which may change in any release.
package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

const (
	cohortWorkflow = "Cohort"
	faultsWorkflow = "Faults"
)

// Register adds the workflows to a worker.
func Register(registry worker.WorkflowRegistry, live LiveProgress) {
	registry.RegisterWorkflowWithOptions(live.soak, workflow.RegisterOptions{Name: workflowapi.Soak})
	registry.RegisterWorkflowWithOptions(keepCohort, workflow.RegisterOptions{Name: cohortWorkflow})
	registry.RegisterWorkflowWithOptions(runFaults, workflow.RegisterOptions{Name: faultsWorkflow})
	registry.RegisterWorkflowWithOptions(search, workflow.RegisterOptions{Name: workflowapi.Hunt})
	registry.RegisterWorkflowWithOptions(search, workflow.RegisterOptions{Name: workflowapi.Capacity})
}

const (
	// heartbeatTimeout is how soon a dead or frozen process is noticed.
	heartbeatTimeout = 8 * time.Second
	// longestActivity stands for no limit: heartbeats are what bound an activity.
	longestActivity = 400 * 24 * time.Hour
	// turnsPerHistory is how many turns a loop takes before it continues as new.
	turnsPerHistory = 50
	// taskTimeout is how soon a workflow task that died with its process is redone.
	taskTimeout = 5 * time.Second
)

// control runs an activity in the process that holds the run folder. Those
// activities fail only when that process or its connection does, so they are
// retried for as long as it takes someone to resume the run.
func control[Input any](ctx workflow.Context, activity string, input Input) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: longestActivity,
		HeartbeatTimeout:    heartbeatTimeout,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 2 * time.Second},
	}), activity, input)
}

func child[Input any](ctx workflow.Context, name, id string, input Input) workflow.Future {
	return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:          id,
		WorkflowTaskTimeout: taskTimeout,
		WaitForCancellation: true,
	}), name, input)
}
