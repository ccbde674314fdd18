package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
)

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop [DIR]",
		Short:   "End a run's load early; it still settles and reports",
		Long:    "End a run's load early; it still settles and reports. With no DIR it is the newest\nunder " + runsFolder + " that is still going.",
		Example: "  leasesoak stop runs/nightly",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			folder, err := findRun(args)
			if err != nil {
				return err
			}
			if !folder.Running() {
				return fmt.Errorf("the run in %s is not going", folder.Dir)
			}
			if err := callRun(folder, func(live bus.Channel) error { return live.Stop(command.Context()) }); err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s: stopping\n", folder.Dir)
			return err
		},
	}
}
