package run

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/orders"
)

// registerActivities serves the workflows. Whatever goes wrong with the run
// itself becomes part of its result, so an activity fails, and is retried, only
// when it was cut short.
func (r *Run) registerActivities(registry worker.ActivityRegistry) {
	register(registry, orders.Prepare, func(_ context.Context, order orders.Order) (orders.Shape, error) {
		return r.soak(order).shape(), nil
	})
	register(registry, orders.Judge, func(ctx context.Context, watch orders.Watch) (orders.Watched, error) {
		return r.soak(watch.Order).watch(ctx, watch.For)
	})
	register(registry, orders.Place, func(ctx context.Context, cohort orders.Cohort) (orders.Placement, error) {
		return r.soak(cohort.Order).place(ctx, cohort)
	})
	register(registry, orders.Abort, func(_ context.Context, reason orders.Reason) (bool, error) {
		if reason.Usage {
			r.noteMisuse(reason.Text)
		}
		s := r.soak(reason.Order)
		s.open()
		s.abort(reason.Text)
		return true, nil
	})
	register(registry, orders.NextFault, func(ctx context.Context, previous orders.Fault) (orders.Due, error) {
		return r.soak(previous.Order).nextFault(ctx, previous.Planned)
	})
	register(registry, orders.Inject, func(ctx context.Context, fault orders.Fault) (bool, error) {
		return true, r.soak(fault.Order).inject(ctx, *fault.Planned)
	})
	register(registry, orders.Heal, func(_ context.Context, order orders.Order) (bool, error) {
		if s := r.soak(order); s.open() != nil {
			s.heal(r.life)
		}
		return true, nil
	})
	register(registry, orders.Settle, func(_ context.Context, order orders.Order) (bool, error) {
		r.soak(order).settle()
		return true, nil
	})
	register(registry, orders.Conclude, func(_ context.Context, order orders.Order) (string, error) {
		s := r.soak(order)
		s.open()
		return s.conclude().String(), nil
	})
	register(registry, orders.NextRound, func(_ context.Context, round orders.Round) ([]orders.Order, error) {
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
