package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/embedded"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// runsFolder is where run folders go unless --out says otherwise.
const runsFolder = "runs"

const takeOverUsage = "clear away the tasks that an earlier leasesoak run left in the queue"

// startFlags are shared by the commands that start a run.
type startFlags struct {
	scenario scenarioFlags
	servers  serverFlags
	output   outputFlags
	out      string
	takeOver bool
}

func (f *startFlags) bind(command *cobra.Command, drivers *driverSet) {
	f.scenario.bind(command, drivers)
	f.servers.bind(command)
	f.output.bind(command)
	command.Flags().StringVar(&f.out, "out", "", "the run folder `DIR` (default: a new one under "+runsFolder+")")
	command.Flags().BoolVar(&f.takeOver, "take-over", false, takeOverUsage)
}

func newRunCommand(drivers *driverSet) *cobra.Command {
	var flags startFlags
	var failFast, dryRun bool
	command := &cobra.Command{
		Use:   "run [SCENARIO]",
		Short: "Soak a target and give a verdict",
		Long: "Soak a target and give a verdict. SCENARIO is a file or a built-in name: smoke (the\n" +
			"default), soak, throughput, races, chaos, features or library. With no target, the reference server is used.\n" +
			"Ctrl-C settles and reports; a second one stops at once.",
		Example: "  leasesoak run\n" +
			"  leasesoak run --flaw hollow-renew\n" +
			"  leasesoak run soak --target postgres://app@localhost/app --agents 2000\n" +
			"  leasesoak run --producer \"node adapter.mjs produce\" --consumer \"node adapter.mjs consume\"\n" +
			"  leasesoak run queue.yaml --json --out runs/nightly",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			s, err := flags.scenario.load(args, "smoke")
			if err != nil {
				return err
			}
			s.FailFast = s.FailFast || failFast
			if dryRun {
				return flags.dryRun(command, s)
			}
			return flags.start(command, s, runfolder.Manifest{Workflow: workflowapi.Soak})
		},
	}
	flags.bind(command, drivers)
	command.Flags().BoolVar(&failFast, "fail-fast", false, "stop at the first violation")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "check the target and this machine, and say what the run would take")
	return command
}

// serversFor returns the servers that the flags name, if the scenario can run with them and on its target.
func (f *startFlags) serversFor(ctx context.Context, s *scenario.Scenario) (cluster.Access, error) {
	access, err := f.servers.resolve()
	if err != nil {
		return access, err
	}
	if access.Temporal == "" && !embedded.HasTemporal {
		return access, usageError{errors.New("this build has no Temporal server (-tags noembed), so pass --temporal HOST:PORT. " +
			"To get a server, install the Temporal CLI (https://docs.temporal.io/cli), run `temporal server start-dev`, " +
			"and pass --temporal localhost:7233")}
	}
	if err := preflight.CheckSetup(s, access); err != nil {
		return access, usageError{err}
	}
	serve, err := referenceCommand()
	if err != nil {
		return access, err
	}
	if err := preflight.CheckFeatures(ctx, s, f.scenario.drivers.all, serve); err != nil {
		return access, usageError{errors.New(s.Locate(err.Error()))}
	}
	return access, nil
}

// start makes the run folder and carries the run out.
func (f *startFlags) start(command *cobra.Command, s *scenario.Scenario, manifest runfolder.Manifest) (err error) {
	if manifest.Cluster, err = f.serversFor(command.Context(), s); err != nil {
		return err
	}
	if s.Seed == 0 {
		// Small enough to type, and to survive any JSON reader.
		s.Seed = 1 + rand.Uint64N(1e9)
	}
	dir := f.out
	if dir == "" {
		if dir, err = newRunDir(command.Name()); err != nil {
			return err
		}
	}
	manifest.TakeOver = f.takeOver
	folder, err := runfolder.Create(dir, manifest, s)
	if err != nil {
		return usageError{err}
	}
	return f.output.carryOut(command, f.scenario.drivers, folder, s)
}

// newRunDir names folders so that they sort by age, also when runs start together.
func newRunDir(kind string) (string, error) {
	if err := os.MkdirAll(runsFolder, 0o755); err != nil {
		return "", err
	}
	name := filepath.Join(runsFolder, time.Now().Format("20060102-150405-")+kind)
	for dir, copies := name, 2; ; copies++ {
		if err := os.Mkdir(dir, 0o755); !os.IsExist(err) {
			return dir, err
		}
		dir = fmt.Sprintf("%s-%d", name, copies)
	}
}
