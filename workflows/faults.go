package workflows

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

// runFaults injects one lane's faults, one after another, from the one given on.
func runFaults(ctx workflow.Context, fault workflowapi.Fault) error {
	for range turnsPerHistory {
		var due workflowapi.DueFault
		if err := control(ctx, workflowapi.NextFault, fault).Get(ctx, &due); err != nil || due.Planned == nil {
			return err
		}
		if err := workflow.Sleep(ctx, due.In); err != nil {
			return err
		}
		fault.Planned = due.Planned
		if err := injectAndHeal(ctx, fault); err != nil {
			return err
		}
	}
	return workflow.NewContinueAsNewError(ctx, faultsWorkflow, fault)
}

// injectAndHeal heals its fault whatever happens, cancellation included.
func injectAndHeal(ctx workflow.Context, fault workflowapi.Fault) error {
	err := control(ctx, workflowapi.Inject, fault).Get(ctx, nil)
	if err == nil {
		err = workflow.Sleep(ctx, fault.Planned.For)
	}
	healing, _ := workflow.NewDisconnectedContext(ctx)
	if healErr := control(healing, workflowapi.Heal, fault).Get(healing, nil); healErr != nil {
		return errors.Join(err, healErr)
	}
	return err
}
