package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/google/shlex"
	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/conform"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// conformFlags holds the flags that are not yet in the form that conform takes.
type conformFlags struct {
	config                          conform.Config
	url, stdio, operator, dropIndex string
	lease, timeout, junit           string
	headers                         []string
	json                            bool
}

func newConformCommand() *cobra.Command {
	var f conformFlags
	command := &cobra.Command{
		Use:   "conform",
		Short: "Check that a server offers the memory surface and keeps MCP's rules",
		Long: "Check that a server offers the memory surface and keeps MCP's rules.\n" +
			"It writes into the server's record, so point it at a disposable one.\n\n" +
			"Exit status: 0 every step passed or was skipped; 1 a step failed or could not run; 2 bad usage.",
		Example: "  leasesoak conform --url http://127.0.0.1:8080/mcp\n" +
			"  leasesoak conform --stdio 'leasesoak serve --stdio' --lease 2 --junit conform.xml",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags := command.Flags()
	flags.StringVar(&f.url, "url", "", "an MCP endpoint over streamable HTTP")
	flags.StringVar(&f.stdio, "stdio", "", "a `command` that serves MCP on stdio, started for each session")
	flags.StringVar(&f.operator, "operator", "", "a `command` to run with 'export DIR', 'import DIR' and 'reindex' appended, for steps 6 and 7")
	flags.StringVar(&f.dropIndex, "drop-index", "", "a `command` that loses the server's derived state, for step 7")
	flags.StringVar(&f.config.Domain, "domain", "", "the domain to run in (default the first with a T0 resource)")
	flags.StringVar(&f.lease, "lease", "10", "the lease in whole `seconds`; step 5 takes four and a half")
	flags.StringVar(&f.timeout, "timeout", "30", "`seconds` to wait for one answer; a command gets ten times as long")
	flags.StringVar(&f.config.Protocol, "protocol", "auto", "auto, modern, legacy or a version")
	flags.StringArrayVar(&f.headers, "header", nil, "an HTTP header for every request, as `'Name: value'`; repeatable")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	flags.StringVar(&f.junit, "junit", "", "write JUnit XML to this `file`")
	offer(command, "protocol", "auto", "modern", "legacy")
	command.MarkFlagsOneRequired("url", "stdio")
	command.MarkFlagsMutuallyExclusive("url", "stdio")
	command.MarkFlagsMutuallyExclusive("header", "stdio")
	return command
}

func (f *conformFlags) run(command *cobra.Command) error {
	if err := errors.Join(f.readCommands(), f.readTimes(), f.readHTTP()); err != nil {
		return usageError{err}
	}
	lines := command.OutOrStdout()
	if f.json {
		lines = command.ErrOrStderr()
	}
	f.config.Progress = func(step conform.Step) { fmt.Fprintln(lines, step) }
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, err := conform.Run(ctx, f.config)
	if err != nil {
		return usageError{err}
	}
	fmt.Fprintf(lines, "\n%s\n", report.Summary())
	if err := f.save(command, report); err != nil {
		// This command's only status for trouble is 1.
		fmt.Fprintln(command.ErrOrStderr(), "leasesoak:", err)
		return verdictError(result.Fail)
	}
	return verdictError(report.Verdict)
}

func (f *conformFlags) save(command *cobra.Command, report *conform.Report) error {
	if f.json {
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(report); err != nil {
			return err
		}
	}
	if f.junit == "" {
		return nil
	}
	text, err := report.JUnit()
	if err != nil {
		return err
	}
	return os.WriteFile(f.junit, text, 0o666)
}

func (f *conformFlags) readCommands() error {
	var problems error
	split := func(flag, line string) []string {
		argv, err := shlex.Split(line)
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("--%s: %w", flag, err))
		}
		f.config.CommandLines = append(f.config.CommandLines, argv)
		return argv
	}
	f.config.Target.Command = split("stdio", f.stdio)
	f.config.Operator = conform.Program(split("operator", f.operator))
	f.config.DropIndex = conform.Program(split("drop-index", f.dropIndex))
	return problems
}

func (f *conformFlags) readTimes() error {
	lease, err := scenario.ParseDuration(f.lease)
	if err != nil || lease%time.Second != 0 {
		return fmt.Errorf("--lease %q is not a whole number of seconds", f.lease)
	}
	f.config.LeaseSeconds = int(lease / time.Second)
	if f.config.Timeout, err = scenario.ParseDuration(f.timeout); err != nil {
		return fmt.Errorf("--timeout %q is not a number of seconds or a length such as 500ms", f.timeout)
	}
	return nil
}

func (f *conformFlags) readHTTP() error {
	if f.url == "" {
		return nil
	}
	f.config.Target.URLs, f.config.Target.Headers = []string{f.url}, map[string]string{}
	for _, header := range f.headers {
		name, value, found := strings.Cut(header, ":")
		if !found {
			return errors.New("--header wants 'Name: value'")
		}
		f.config.Target.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return nil
}
