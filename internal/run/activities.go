package run

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

// registerActivities serves the workflows. Whatever goes wrong with the run
// itself becomes part of its result, so an activity fails, and is retried, only
// when it was cut short.
func (r *Run) registerActivities(registry worker.ActivityRegistry) {
	register(registry, workflowapi.Prepare, func(_ context.Context, order workflowapi.SoakID) (workflowapi.Prepared, error) {
		return r.soak(order).shape(), nil
	})
	register(registry, workflowapi.Judge, func(ctx context.Context, watch workflowapi.ProgressRequest) (workflowapi.ProgressReply, error) {
		return r.soak(watch.SoakID).watch(ctx, watch.For)
	})
	register(registry, workflowapi.Place, func(ctx context.Context, cohort workflowapi.Cohort) (workflowapi.Placement, error) {
		return r.soak(cohort.SoakID).place(ctx, cohort)
	})
	register(registry, workflowapi.Abort, func(_ context.Context, reason workflowapi.AbortReason) (bool, error) {
		if reason.Usage {
			r.noteMisuse(reason.Text)
		}
		s := r.soak(reason.SoakID)
		s.open()
		s.abort(reason.Text)
		return true, nil
	})
	register(registry, workflowapi.NextFault, func(ctx context.Context, previous workflowapi.Fault) (workflowapi.DueFault, error) {
		return r.soak(previous.SoakID).nextFault(ctx, previous.Planned)
	})
	register(registry, workflowapi.Inject, func(ctx context.Context, fault workflowapi.Fault) (bool, error) {
		return true, r.soak(fault.SoakID).inject(ctx, *fault.Planned)
	})
	register(registry, workflowapi.Heal, func(_ context.Context, order workflowapi.SoakID) (bool, error) {
		if s := r.soak(order); s.open() != nil {
			s.heal(r.life)
		}
		return true, nil
	})
	register(registry, workflowapi.Settle, func(_ context.Context, order workflowapi.SoakID) (bool, error) {
		r.soak(order).settle()
		return true, nil
	})
	register(registry, workflowapi.Conclude, func(_ context.Context, order workflowapi.SoakID) (string, error) {
		s := r.soak(order)
		s.open()
		return s.conclude().String(), nil
	})
	register(registry, workflowapi.NextRound, func(_ context.Context, round workflowapi.Round) ([]workflowapi.SoakID, error) {
		return r.nextRound(round.Number), nil
	})
}

func register[Input, Output any](registry worker.ActivityRegistry, name string, do func(context.Context, Input) (Output, error)) {
	registry.RegisterActivityWithOptions(func(ctx context.Context, input Input) (Output, error) {
		defer cluster.Heartbeat(ctx)()
		return do(ctx, input)
	}, activity.RegisterOptions{Name: name})
}

// pollEvery is how often an activity looks at the judge while it waits.
const pollEvery = 50 * time.Millisecond

func waitUntil(ctx context.Context, reached func() bool) error {
	for !reached() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollEvery):
		}
	}
	return nil
}
