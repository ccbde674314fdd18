package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/scenario"
)

func newInitCommand(drivers *driverSet) *cobra.Command {
	var names []string
	for _, driver := range drivers.all {
		if drivers.starters[driver.Name] != "" {
			names = append(names, driver.Name)
		}
	}
	return &cobra.Command{
		Use:   "init DRIVER [FILE]",
		Short: "Write a commented scenario to start from",
		Long: "Write a commented scenario to start from. FILE is DRIVER.yaml unless given, and - is\n" +
			"standard output. A file that exists is never overwritten.\n\nDrivers: " + strings.Join(names, ", ") + ".",
		Example:   "  leasesoak init postgres\n  leasesoak run postgres.yaml",
		ValidArgs: names,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("init needs a driver: one of " + strings.Join(names, ", "))
			}
			return cobra.MaximumNArgs(2)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error { return runInit(command, drivers, args) },
	}
}

func runInit(command *cobra.Command, drivers *driverSet, args []string) error {
	driver, err := scenario.FindDriver(drivers.all, args[0])
	if err != nil {
		return usageError{err}
	}
	text := []byte(drivers.starters[driver.Name])
	if len(text) == 0 {
		return usageError{fmt.Errorf("the driver %s has no scenario to start from: write one with `target: {driver: %[1]s}`", driver.Name)}
	}
	path := driver.Name + ".yaml"
	if len(args) > 1 {
		path = args[1]
	}
	if path == "-" {
		_, err := command.OutOrStdout().Write(text)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return usageError{fmt.Errorf("%s already exists: name another file, as in `leasesoak init %s FILE`", path, driver.Name)}
	}
	if err != nil {
		return usageError{err}
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "Wrote %s. Edit it, then: leasesoak run %[1]s\n", path)
	return err
}
