package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/orders"
)

// A soak refreshes its progress at most this often, and this many times.
const (
	shortestWatch = 5 * time.Second
	mostWatches   = 200
)

// soak prepares the target, applies the load, settles and concludes.
func soak(ctx workflow.Context, order orders.Order) error {
	progress := bus.Progress{Run: order.Run, Stage: bus.Preparing}
	if err := workflow.SetQueryHandler(ctx, orders.ProgressQuery, func() (bus.Progress, error) { return progress, nil }); err != nil {
		return err
	}
	// A cancelled soak still heals its faults and writes its result.
	ending, _ := workflow.NewDisconnectedContext(ctx)

	var shape orders.Shape
	err := control(ctx, orders.Prepare, order).Get(ctx, &shape)
	if err == nil && shape.Cohorts > 0 {
		progress.Stage = bus.Starting
		err = load(ctx, order, shape, &progress)
	}
	if err != nil {
		reason := orders.Reason{Order: order, Text: "the workflow was cut short: " + err.Error()}
		if err := control(ending, orders.Abort, reason).Get(ending, nil); err != nil {
			return err
		}
	}
	progress.Stage = bus.Settling
	if err := control(ending, orders.Settle, order).Get(ending, nil); err != nil {
		return err
	}
	if err := control(ending, orders.Conclude, order).Get(ending, &progress.Verdict); err != nil {
		return err
	}
	progress.Stage = bus.Finished
	return nil
}

// load runs the cohorts and the faults until the judge says that it is over.
func load(ctx workflow.Context, order orders.Order, shape orders.Shape, progress *bus.Progress) error {
	var cohorts []workflow.Future
	for number := 1; number <= shape.Cohorts; number++ {
		id := fmt.Sprintf("%s-cohort-%d", idOf(order), number)
		cohorts = append(cohorts, child(ctx, cohortWorkflow, id, orders.Cohort{Order: order, Number: number, Among: shape.Cohorts}))
	}
	if shape.Faults {
		faultsCtx, stopFaults := workflow.WithCancel(ctx)
		faults := child(faultsCtx, faultsWorkflow, idOf(order)+"-faults", orders.Fault{Order: order})
		defer func() {
			stopFaults()
			// However it ended, Settle heals whatever it left.
			_ = faults.Get(ctx, nil)
		}()
	}

	watch := orders.Watch{Order: order, For: max(shape.Duration/mostWatches, shortestWatch)}
	for watched := (orders.Watched{}); !watched.Over; *progress = watched.Progress {
		if err := control(ctx, orders.Judge, watch).Get(ctx, &watched); err != nil {
			return err
		}
	}
	for _, cohort := range cohorts {
		if err := cohort.Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}
