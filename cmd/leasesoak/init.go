package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/scenario/starter"
)

func newInitCommand() *cobra.Command {
	var names []string
	for _, driver := range drivers {
		names = append(names, driver.Name)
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
		RunE: runInit,
	}
}

func runInit(command *cobra.Command, args []string) error {
	driver, err := scenario.FindDriver(drivers, args[0])
	if err != nil {
		return usageError{err}
	}
	text, err := starter.For(driver.Name)
	if err != nil {
		return err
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
