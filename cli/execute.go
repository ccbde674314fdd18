package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster/embedded"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/report/metrics"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/run/soak"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// outputFlags are shared by the commands that carry a run out.
type outputFlags struct {
	json    bool
	metrics string
}

func (f *outputFlags) bind(command *cobra.Command) {
	command.Flags().BoolVar(&f.json, "json", false, "print result.json instead of the summary")
	bindMetrics(command, &f.metrics)
}

func bindMetrics(command *cobra.Command, address *string) {
	command.Flags().StringVar(address, "metrics", "", "serve Prometheus metrics at `ADDR`, such as 127.0.0.1:9464")
}

// serveMetrics returns nil if no address is given. They are served until exit.
func serveMetrics(address string) (*metrics.Metrics, error) {
	if address == "" {
		return nil, nil
	}
	served := metrics.New()
	if _, err := served.Serve(address); err != nil {
		return nil, usageError{err}
	}
	return served, nil
}

// referenceCommand is this program as the reference server.
func referenceCommand() ([]string, error) {
	self, err := os.Executable()
	return []string{self, "serve"}, err
}

func startTemporal(stateDir, logFile, namespace string) (string, error) {
	// The server would exit silently with status 1, which would read as a violation.
	return embedded.Temporal(stateDir, logFile, namespace, func(message string) {
		fmt.Fprintf(os.Stderr, "leasesoak: embedded Temporal: %s; see %s, and resume the run\n", message, logFile)
		os.Exit(result.Inconclusive.ExitStatus())
	})
}

// strategies holds, by workflow, what picks the trials of a search.
var strategies = map[string]func(runfolder.Manifest, *scenario.Scenario) series.Strategy{
	workflowapi.Hunt:     huntStrategy,
	workflowapi.Capacity: capacityStrategy,
}

// carryOut takes a new or interrupted run to its result, and prints that.
func (f *outputFlags) carryOut(command *cobra.Command, drivers *driverSet, folder *runfolder.Folder, s *scenario.Scenario) error {
	log := newLog()
	config := run.Config{
		Config:        soak.Config{Drivers: drivers.all, Version: version(), Log: log},
		StartTemporal: startTemporal, StartNATS: embedded.NATS,
	}
	var err error
	if config.Reference, err = referenceCommand(); err != nil {
		return err
	}
	if config.Metrics, err = serveMetrics(f.metrics); err != nil {
		return err
	}
	if strategy := strategies[folder.Workflow]; strategy != nil {
		config.Search = strategy(folder.Manifest, s)
	}
	runner := run.New(folder, config)
	go obeySignals(runner, folder, log)
	log.Info("running", "scenario", s.Name, "target", s.Target.String(), "seed", s.Seed, "folder", folder.Dir)
	stopShowing := showProgress(runner.Progress, log)
	found, err := runner.Execute()
	stopShowing()
	if err != nil {
		return err
	}
	err = f.print(command, found, folder.Dir)
	if problem := runner.UsageProblem(); problem != "" {
		return usageError{errors.New(s.Locate(problem))}
	}
	return err
}

// print shows a run's result, and returns its verdict as an error unless it passed.
func (f *outputFlags) print(command *cobra.Command, found *result.Result, dir string) (err error) {
	if f.json {
		err = found.Write(command.OutOrStdout())
	} else {
		err = report.Text(command.OutOrStdout(), found, stdoutTakesColor())
	}
	if err != nil {
		return err
	}
	if dir != "" {
		fmt.Fprintln(command.ErrOrStderr(), "The report and the evidence are in", dir)
	}
	switch found.Verdict {
	case result.Pass:
		return nil
	case result.Fail:
		return verdictError(result.Fail)
	}
	return errors.New("inconclusive: " + report.Plain(found.Reasons[0]))
}

// surviveBrokenPipes is for `| tee`, which dies of the same Ctrl-C that asks us to settle.
func surviveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

func obeySignals(runner *run.Runner, folder *runfolder.Folder, log hclog.Logger) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	surviveBrokenPipes()
	for interrupted := false; ; interrupted = true {
		switch received := <-signals; {
		case received == syscall.SIGTERM:
			log.Warn("terminated: writing the result")
			go runner.Hurry()
		case !interrupted:
			log.Warn("interrupted: settling; press Ctrl-C again to stop at once")
			go runner.Stop("interrupted")
		default:
			runner.Abandon()
			log.Warn("stopped at once; `leasesoak resume` settles and reports", "folder", folder.Dir)
			os.Exit(result.Inconclusive.ExitStatus())
		}
	}
}
