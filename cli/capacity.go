package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/search/capacity"
)

// capacityFlags each set the key of their own name in the scenario's capacity block.
var capacityFlags = []struct{ name, usage string }{
	{"goal", "answer yes or no: does the target take `N` agents (or tasks a second)?"},
	{"vary", "raise `WHAT`: agents (the default) or rate"},
	{"max", "try no more than `N` agents (or tasks a second)"},
	{"within", "answer within `TIME`, with a wider bracket if need be (default 3m, or longer for long trials)"},
}

func newCapacityCommand(drivers *driverSet) *cobra.Command {
	var flags startFlags
	command := &cobra.Command{
		Use:   "capacity [SCENARIO]",
		Short: "Find the highest load that a target sustains",
		Long: "Find the highest load that keeps the thresholds with no violation and no growing backlog:\n" +
			"ramp up, try either side of the limit, and confirm. --agents or --rate is where the ramp starts,\n" +
			"and --duration how long the answer must hold. It overloads the target on purpose, up to --max.\n" +
			"If it cannot narrow the answer to 5% --within its time, it says how wide the bracket is, and why.\n\n" +
			"Exit status: 0 a capacity, or yes; 1 no, a violation, or no load held; 3 no answer, as when\n" +
			"the generator was the limit.",
		Example: "  leasesoak capacity --set target.reference.service_time=20ms --set target.reference.concurrency=4\n" +
			"  leasesoak capacity queue.yaml --goal 5000\n" +
			"  leasesoak capacity queue.yaml --within 10m\n" +
			"  leasesoak capacity queue.yaml --vary rate --max 2000",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			for _, flag := range capacityFlags {
				if given := command.Flags().Lookup(flag.name); given.Changed {
					flags.scenario.own = append(flags.scenario.own,
						scenario.Override{Key: "capacity." + flag.name, Value: literal(given.Value.String()), Flag: "--" + flag.name})
				}
			}
			s, err := flags.scenario.load(args, "capacity")
			if err != nil {
				return err
			}
			if s.Target.IsLock() {
				return usageError{errors.New("a lock has one holder at a time, so it has no capacity to search for: give --producer")}
			}
			return flags.start(command, s, runfolder.Manifest{Workflow: workflowapi.Capacity})
		},
	}
	flags.bind(command, drivers)
	for _, flag := range capacityFlags {
		command.Flags().String(flag.name, "", flag.usage)
	}
	offer(command, "vary", scenario.VaryAgents, scenario.VaryRate)
	return command
}

func capacityStrategy(_ runfolder.Manifest, s *scenario.Scenario) series.Strategy {
	return capacity.New(s)
}
