package cli

import (
	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/search/hunt"
)

func newHuntCommand(drivers *driverSet) *cobra.Command {
	var flags startFlags
	command := &cobra.Command{
		Use:   "hunt [SCENARIO]",
		Short: "Look for a violation, and shrink it to a few calls",
		Long: "Look for a violation with short trials over seeds, mixes, races and faults. On finding\n" +
			"one, write the few calls that show it to repro.calls.yaml and a smaller scenario to\n" +
			"repro.yaml, and measure how often each fails.\n" +
			"SCENARIO gives the target, the agents, the lease and the rate; the default is races.",
		Example: "  leasesoak hunt --flaw expiry-race\n" +
			"  leasesoak hunt queue.yaml --duration 10m --out runs/hunt\n" +
			"  leasesoak replay runs/hunt/repro.calls.yaml",
		Args: cobra.MaximumNArgs(1),
	}
	flags.bind(command, drivers)
	duration := command.Flags().Lookup("duration")
	duration.Usage = "look for a violation for `D`; shrinking comes on top"
	duration.DefValue = scenario.Duration(hunt.DefaultBudget).String()
	command.RunE = func(command *cobra.Command, args []string) error {
		budget, err := flags.scenario.takeDuration(hunt.DefaultBudget)
		if err != nil {
			return err
		}
		s, err := flags.scenario.load(args, "races")
		if err != nil {
			return err
		}
		return flags.start(command, s, runfolder.Manifest{Workflow: workflowapi.Hunt, Budget: budget})
	}
	return command
}

func huntStrategy(manifest runfolder.Manifest, s *scenario.Scenario) series.Strategy {
	return hunt.New(s, manifest.Budget)
}
