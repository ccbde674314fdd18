package workflows

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/orders"
)

// runFaults strikes one fault after another, from the one given on.
func runFaults(ctx workflow.Context, fault orders.Fault) error {
	for range turnsPerHistory {
		var due orders.Due
		if err := control(ctx, orders.NextFault, fault).Get(ctx, &due); err != nil || due.Planned == nil {
			return err
		}
		if err := workflow.Sleep(ctx, due.In); err != nil {
			return err
		}
		fault.Planned = due.Planned
		if err := strike(ctx, fault); err != nil {
			return err
		}
	}
	return workflow.NewContinueAsNewError(ctx, faultsWorkflow, fault)
}

// strike heals its fault whatever happens, cancellation included.
func strike(ctx workflow.Context, fault orders.Fault) error {
	err := control(ctx, orders.Inject, fault).Get(ctx, nil)
	if err == nil {
		err = workflow.Sleep(ctx, fault.Planned.For)
	}
	healing, _ := workflow.NewDisconnectedContext(ctx)
	if healErr := control(healing, orders.Heal, fault.Order).Get(healing, nil); healErr != nil {
		return errors.Join(err, healErr)
	}
	return err
}
