package run

import (
	"context"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

// registerActivities serves the workflows. Whatever goes wrong with the run
// itself becomes part of its result, so an activity fails, and is retried, only
// when it was cut short.
func (r *Runner) registerActivities(registry worker.ActivityRegistry) {
	soak := r.soaks.Get
	register(registry, workflowapi.Prepare, func(_ context.Context, id workflowapi.SoakID) (workflowapi.Prepared, error) {
		return soak(id).Prepare(), nil
	})
	register(registry, workflowapi.Judge, func(ctx context.Context, id workflowapi.SoakID) (workflowapi.ProgressReply, error) {
		return soak(id).AwaitEnd(ctx)
	})
	register(registry, workflowapi.Place, func(ctx context.Context, cohort workflowapi.Cohort) (workflowapi.Placement, error) {
		return soak(cohort.SoakID).Place(ctx, cohort)
	})
	register(registry, workflowapi.Abort, func(_ context.Context, reason workflowapi.AbortReason) (bool, error) {
		soak(reason.SoakID).Abort(reason)
		return true, nil
	})
	register(registry, workflowapi.NextFault, func(ctx context.Context, previous workflowapi.Fault) (workflowapi.DueFault, error) {
		return soak(previous.SoakID).NextFault(ctx, previous.Lane, previous.Planned)
	})
	register(registry, workflowapi.Inject, func(ctx context.Context, fault workflowapi.Fault) (bool, error) {
		return true, soak(fault.SoakID).Inject(ctx, *fault.Planned)
	})
	register(registry, workflowapi.Heal, func(_ context.Context, fault workflowapi.Fault) (bool, error) {
		soak(fault.SoakID).Heal(fault.Lane)
		return true, nil
	})
	register(registry, workflowapi.Settle, func(_ context.Context, id workflowapi.SoakID) (bool, error) {
		soak(id).Settle()
		return true, nil
	})
	register(registry, workflowapi.Conclude, func(_ context.Context, id workflowapi.SoakID) (string, error) {
		return soak(id).Conclude().String(), nil
	})
	register(registry, workflowapi.NextRound, func(_ context.Context, round workflowapi.Round) ([]workflowapi.SoakID, error) {
		return r.series.NextRound(round.Number), nil
	})
}

func register[Input, Output any](registry worker.ActivityRegistry, name string, do func(context.Context, Input) (Output, error)) {
	registry.RegisterActivityWithOptions(func(ctx context.Context, input Input) (Output, error) {
		defer cluster.Heartbeat(ctx)()
		return do(ctx, input)
	}, activity.RegisterOptions{Name: name})
}
