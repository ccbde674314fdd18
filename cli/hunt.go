package cli

import (
	"errors"
	"fmt"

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
		Short: "Look for a violation, and shrink it to a small scenario",
		Long: "Look for a violation with short trials over seeds, mixes, races and faults. On finding\n" +
			"one, shrink its scenario, write repro.yaml and measure how often that fails.\n" +
			"SCENARIO gives the target, the agents, the lease and the rate; the default is races.",
		Example: "  leasesoak hunt --flaw expiry-race\n" +
			"  leasesoak hunt queue.yaml --duration 10m --out runs/hunt\n" +
			"  leasesoak run runs/hunt/repro.yaml",
		Args: cobra.MaximumNArgs(1),
	}
	flags.bind(command, drivers)
	duration := command.Flags().Lookup("duration")
	duration.Usage = "look for a violation for `D`; shrinking comes on top"
	duration.DefValue = scenario.Duration(hunt.DefaultBudget).String()
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		budget := hunt.DefaultBudget
		if duration.Changed {
			if budget, err = scenario.ParseDuration(duration.Value.String()); err == nil && budget == 0 {
				err = errors.New("must be more than 0")
			}
			if err != nil {
				return usageError{fmt.Errorf("--duration: %w", err)}
			}
			// It is the hunt's time, and must not override the scenario's.
			duration.Changed = false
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
