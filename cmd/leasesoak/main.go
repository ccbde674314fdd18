// Command leasesoak soaks a lease fabric and proves whether it kept its promises.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/result"
)

func main() {
	os.Exit(execute(newRootCommand()))
}

func newRootCommand() *cobra.Command {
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
		newInitCommand(), newRunCommand(), newHuntCommand(), newCapacityCommand(),
		newStatusCommand(), newStopCommand(), newResumeCommand(),
		newCheckCommand(), newReportCommand(), newCompareCommand(),
		newWorkerCommand(), newServeCommand(), newConformCommand(),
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
		return 2
	}
	return result.Inconclusive.ExitStatus()
}
