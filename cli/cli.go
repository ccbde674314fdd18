// Package cli is the leasesoak command: its subcommands, its flags and everything
// that it prints.
//
// To add a driver without forking leasesoak, write a main package that passes a
// [Driver] to [Main]. The module in examples/driver does that.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/result"
)

// Main runs the command that os.Args names, and exits with its status. It knows
// the built-in drivers and any further ones that it is given.
//
// A run may start this same program again as its reference server, so main should
// do nothing else. Start workers from the same binary, so that they know the drivers too.
func Main(further ...AnyDriver) {
	// Nothing reads a heap profile, and the runtime would keep every stack that it ever sampled for one.
	runtime.MemProfileRate = 0
	drivers, err := newDriverSet(further...)
	if err != nil {
		fmt.Fprintln(os.Stderr, "leasesoak:", err)
		os.Exit(usageStatus)
	}
	os.Exit(execute(newRootCommand(drivers)))
}

// usageStatus is the exit status for bad usage. The others follow from the verdict.
const usageStatus = 2

func newRootCommand(drivers *driverSet) *cobra.Command {
	root := &cobra.Command{
		Use:   "leasesoak",
		Short: "Soak a lease fabric and prove whether it kept its promises",
		Long: "Soak a lease fabric and prove whether it kept its promises.\n\n" +
			"Exit status: 0 pass; 1 an invariant or threshold failed; 2 bad usage or scenario;\n" +
			"3 inconclusive or could not run.",
		Example: "  leasesoak run                       # soak the built-in reference server\n" +
			"  leasesoak run --flaw hollow-renew   # and see a bug caught\n" +
			"  leasesoak init postgres             # start a scenario for your own queue",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newInitCommand(drivers), newProbeCommand(drivers), newRunCommand(drivers), newHuntCommand(drivers), newReplayCommand(drivers), newCapacityCommand(drivers),
		newStatusCommand(), newStopCommand(), newResumeCommand(drivers),
		newCheckCommand(), newReportCommand(), newCompareCommand(),
		newWorkerCommand(drivers), newServeCommand(), newConformCommand(),
	)
	return root
}

// usageError marks a mistake in what the user typed or wrote.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// verdictError carries a verdict that has already been printed.
type verdictError result.Verdict

func (e verdictError) Error() string { return result.Verdict(e).String() }

// execute runs the command and returns the exit status.
func execute(root *cobra.Command) int {
	// Whatever cobra rejects before a command starts is bad usage.
	started := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		started = err == nil
		return err
	}
	err := root.Execute()
	if err == nil {
		return 0
	}
	if verdict, printed := errors.AsType[verdictError](err); printed {
		return result.Verdict(verdict).ExitStatus()
	}
	fmt.Fprintln(os.Stderr, "leasesoak:", err)
	if _, usage := errors.AsType[usageError](err); usage || !started {
		return usageStatus
	}
	return result.Inconclusive.ExitStatus()
}
