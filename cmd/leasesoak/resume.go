package main

import (
	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/run"
)

func newResumeCommand() *cobra.Command {
	var output outputFlags
	command := &cobra.Command{
		Use:   "resume DIR",
		Short: "Carry an interrupted run on to its verdict",
		Long: "Carry an interrupted run on to its verdict, with the history, findings and histograms\n" +
			"so far. The time that it was down is a gap, and does not count as load.",
		Example: "  leasesoak resume runs/nightly",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			folder, err := run.Open(args[0])
			if err != nil {
				return usageError{err}
			}
			if found, done := folder.Finished(); done {
				return output.print(command, found, folder.Dir)
			}
			if folder.Running() {
				return usageError{run.ErrRunning}
			}
			s, err := folder.Scenario(drivers)
			if err == nil {
				err = run.CheckSetup(s, folder.Cluster)
			}
			if err != nil {
				return usageError{err}
			}
			return output.carryOut(command, folder, s)
		},
	}
	output.bind(command)
	return command
}
