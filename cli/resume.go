package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster/embedded"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
)

func newResumeCommand(drivers *driverSet) *cobra.Command {
	var output outputFlags
	command := &cobra.Command{
		Use:   "resume DIR",
		Short: "Carry an interrupted run on to its verdict",
		Long: "Carry an interrupted run on to its verdict, with the history, findings and histograms\n" +
			"so far. The time that it was down is a gap, and does not count as load.",
		Example: "  leasesoak resume runs/nightly",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			folder, err := runfolder.Open(args[0])
			if err != nil {
				return usageError{err}
			}
			if found, done := folder.Finished(); done {
				return output.print(command, found, folder.Dir)
			}
			if folder.Running() {
				return usageError{runfolder.ErrRunning}
			}
			if folder.Cluster.Temporal == "" && !embedded.HasTemporal {
				return usageError{errors.New("the run was started on an embedded Temporal, which this build leaves out: resume it with a build made without -tags noembed")}
			}
			s, err := runfolder.ReadScenario(folder.Dir, drivers.all)
			if err == nil {
				err = preflight.CheckSetup(s, folder.Cluster)
			}
			if err != nil {
				return usageError{err}
			}
			return output.carryOut(command, drivers, folder, s)
		},
	}
	output.bind(command)
	return command
}
