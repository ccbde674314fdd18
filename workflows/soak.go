package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

// LiveProgress says how a soak stands, if this process is judging it.
type LiveProgress func(workflowapi.SoakID) (_ bus.Progress, judged bool)

// soak prepares the target, applies the load, settles and concludes.
func (live LiveProgress) soak(ctx workflow.Context, id workflowapi.SoakID) error {
	progress := bus.Progress{Run: id.Run, Stage: bus.Preparing}
	// A query decides nothing, so it may look outside the workflow, and its answer adds no history.
	query := func() (bus.Progress, error) {
		if now, judged := live(id); judged && progress.Stage != bus.Finished {
			return now, nil
		}
		return progress, nil
	}
	if err := workflow.SetQueryHandler(ctx, workflowapi.ProgressQuery, query); err != nil {
		return err
	}
	// A cancelled soak still heals its faults and writes its result.
	ending, _ := workflow.NewDisconnectedContext(ctx)

	var prepared workflowapi.Prepared
	err := control(ctx, workflowapi.Prepare, id).Get(ctx, &prepared)
	if err == nil && prepared.Cohorts > 0 {
		progress.Stage = bus.Starting
		err = load(ctx, id, prepared, &progress)
	}
	if err != nil {
		reason := workflowapi.AbortReason{SoakID: id, Text: "the workflow was cut short: " + err.Error()}
		if err := control(ending, workflowapi.Abort, reason).Get(ending, nil); err != nil {
			return err
		}
	}
	progress.Stage = bus.Settling
	if err := control(ending, workflowapi.Settle, id).Get(ending, nil); err != nil {
		return err
	}
	if err := control(ending, workflowapi.Conclude, id).Get(ending, &progress.Verdict); err != nil {
		return err
	}
	progress.Stage = bus.Finished
	return nil
}

// load runs the cohorts and the faults until the judge says that it is over.
func load(ctx workflow.Context, id workflowapi.SoakID, prepared workflowapi.Prepared, progress *bus.Progress) error {
	var cohorts []workflow.Future
	for number := 1; number <= prepared.Cohorts; number++ {
		childID := fmt.Sprintf("%s-cohort-%d", id.WorkflowID(), number)
		cohorts = append(cohorts, child(ctx, cohortWorkflow, childID, workflowapi.Cohort{SoakID: id, Number: number, Among: prepared.Cohorts}))
	}
	lanes := prepared.Overlapping
	if prepared.Faults {
		lanes = append(lanes, 0)
	}
	faultsCtx, stopFaults := workflow.WithCancel(ctx)
	var faults []workflow.Future
	for _, lane := range lanes {
		childID := id.WorkflowID() + "-faults"
		if lane > 0 {
			childID += fmt.Sprint("-", lane)
		}
		faults = append(faults, child(faultsCtx, faultsWorkflow, childID, workflowapi.Fault{SoakID: id, Lane: lane}))
	}
	defer func() {
		stopFaults()
		for _, lane := range faults {
			// However it ended, Settle heals whatever it left.
			_ = lane.Get(ctx, nil)
		}
	}()

	// This takes one turn, but for a stored history that has several.
	for watched := (workflowapi.ProgressReply{}); !watched.Over; *progress = watched.Progress {
		if err := control(ctx, workflowapi.Judge, id).Get(ctx, &watched); err != nil {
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
