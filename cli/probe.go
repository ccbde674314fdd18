package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/probe"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

func newProbeCommand(drivers *driverSet) *cobra.Command {
	var flags scenarioFlags
	var asJSON bool
	command := &cobra.Command{
		Use:   "probe [SCENARIO]",
		Short: "Find out what a target really guarantees",
		Long: "Find out what a target really guarantees, by a few experiments in under a minute, and print a\n" +
			"guarantees block to paste into a scenario. What it shows may be a bug: it marks what is weaker\n" +
			"than the driver declares. With no target, the reference server is used.\n\n" +
			"Exit status: 0 it ran; 2 bad usage or scenario; 3 it could not run.",
		Example: "  leasesoak probe queue.yaml\n" +
			"  leasesoak probe --target redis://127.0.0.1:6379 --json\n" +
			"  leasesoak probe --flaw no-owner-check",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			s, err := flags.load(args, "smoke")
			if err != nil {
				return err
			}
			if s.Target.IsLibrary() {
				return usageError{errors.New("a job library makes its own claims, so there are none to probe with: take its guarantees from its documentation")}
			}
			redact := s.Redactor()
			found, err := probeTarget(command, s, drivers)
			if err != nil {
				return fmt.Errorf("cannot probe %v: %s", s.Target, report.Plain(redact(err.Error())))
			}
			for i, note := range found.Notes {
				found.Notes[i] = redact(note)
			}
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(found)
			}
			return printProbe(command.OutOrStdout(), s, found)
		},
	}
	flags.bind(command, drivers)
	flags.hideLoadFlags()
	command.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return command
}

func probeTarget(command *cobra.Command, s *scenario.Scenario, drivers *driverSet) (*probe.Report, error) {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	serve, err := referenceCommand()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	started, err := preflight.Borrow(ctx, s, drivers.all, serve)
	if err != nil {
		return nil, err
	}
	defer started.Close()
	log := newLog()
	config := probe.Config{
		NewDriver: func() (fabric.Driver, error) { return started.Scenario.Target.NewDriver(drivers.all, nil) },
		Lease:     time.Duration(s.Lease), Timeout: time.Duration(s.Timeout), Guarantees: s.Target.Guarantees, Starting: time.Since(began),
		Progress: func(subject string) { log.Info("probing " + subject) },
	}
	if started.Fleet != nil {
		config.Prepare, config.Restart = started.PrepareDriver, started.Fleet.Restart
	}
	found, err := probe.Run(ctx, config)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return found, err
}

func printProbe(w io.Writer, s *scenario.Scenario, found *probe.Report) error {
	var text, block strings.Builder
	fmt.Fprintf(&text, "What %v does, with leases of %v:\n\n", report.Plain(s.Target.String()), found.Lease)
	weaker := false
	for _, finding := range found.Findings {
		value, mark := "not known", ""
		if finding.Weaker {
			weaker, mark = true, "weaker than the driver declares ("+finding.Declared+")"
		}
		if finding.Value != "" {
			value = finding.Value
			fmt.Fprintln(&block, strings.TrimSuffix("  "+finding.Key+": "+value+" # "+mark, " # "))
		}
		fmt.Fprintf(&text, "%s\n    %s\n", strings.TrimSuffix(finding.Key+" is "+value+", which is "+mark, ", which is "), report.Plain(finding.Evidence))
	}
	for _, note := range found.Notes {
		fmt.Fprintf(&text, "\n%s\n", report.Plain(note))
	}
	if weaker {
		text.WriteString("\nWhat is marked weaker may be a bug. Paste it only if the target is meant to behave so.\n")
	}
	_, err := fmt.Fprintf(w, "%s\nTo paste under target in a scenario (lengths have a margin):\n\nguarantees:\n%s", text.String(), block.String())
	return err
}
