package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/replay"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// longestReplay is how long a replay may take unless told otherwise.
const longestReplay = 10 * time.Minute

type replayFlags struct {
	scenario scenarioFlags
	output   outputFlags
	out      string
	tries    int
	takeOver bool
}

func newReplayCommand(drivers *driverSet) *cobra.Command {
	var flags replayFlags
	command := &cobra.Command{
		Use:   "replay FILE",
		Short: "Repeat the few calls that show a bug",
		Long: "Repeat the few calls that show a bug, on fresh tasks, until the checker objects or often enough\n" +
			"that the bug would have shown. FILE is a hunt's repro.calls.yaml, or a script of your own. The\n" +
			"flags override its target; with none in either, the reference server is used.\n\n" +
			"Exit status: 0 the bug did not show; 1 it did; 2 bad usage or file; 3 too few tries went as written.",
		Example: "  leasesoak replay found/repro.calls.yaml --flaw hollow-renew\n" +
			"  leasesoak replay found/repro.calls.yaml --target postgres://app@staging/app",
		Args: cobra.ExactArgs(1),
		RunE: flags.run,
	}
	flags.scenario.bind(command, drivers)
	flags.scenario.hideLoadFlags()
	set := command.Flags()
	for _, flag := range libraryFlags {
		set.Lookup(flag.name).Hidden = true
	}
	duration := set.Lookup("duration")
	duration.Usage, duration.DefValue, duration.Hidden = "give up after `D`", scenario.Duration(longestReplay).String(), false
	set.IntVar(&flags.tries, "tries", 0, "pass after `N` tries (default: enough for 99.9% certainty)")
	set.StringVar(&flags.out, "out", "", "write the result, the reports and the witnesses to `DIR`")
	set.BoolVar(&flags.output.json, "json", false, "print result.json instead of the summary")
	set.BoolVar(&flags.takeOver, "take-over", false, takeOverUsage)
	return command
}

func (f *replayFlags) run(command *cobra.Command, args []string) error {
	limit, err := f.scenario.takeDuration(longestReplay)
	if err != nil {
		return err
	}
	if command.Flags().Changed("tries") && (f.tries < 1 || f.tries > replay.MostTries) {
		return usageError{fmt.Errorf("--tries: must be from 1 to %d", replay.MostTries)}
	}
	for _, flag := range plainFlags {
		if flag.name != "lease" {
			command.Flags().Lookup(flag.name).Changed = false
		}
	}
	s, err := f.scenario.load(args, "")
	if err != nil {
		return err
	}
	if err := s.CheckMachine(); err != nil {
		return usageError{err}
	}
	if f.out != "" {
		if err := cmp.Or(runfolder.CheckUnused(f.out), os.MkdirAll(f.out, 0o755)); err != nil {
			return usageError{err}
		}
	}
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second Ctrl-C stops at once.
	context.AfterFunc(ctx, stop)
	found, err := f.replay(ctx, s, limit)
	if err != nil {
		return err
	}
	info := found.Run
	info.Scenario, info.Driver, info.Target, info.Version = s.Name, s.Target.Driver, s.Target.String(), version()
	if f.out != "" {
		if err := cmp.Or(evidence.SaveWitnesses(f.out, &found.Report), report.Save(f.out, found)); err != nil {
			return err
		}
	}
	return f.output.print(command, found, f.out)
}

func (f *replayFlags) replay(ctx context.Context, s *scenario.Scenario, limit time.Duration) (*result.Result, error) {
	unprepared := func(err error) error {
		return fmt.Errorf("cannot prepare %v: %s", s.Target, report.Plain(s.Redactor()(err.Error())))
	}
	serve, err := referenceCommand()
	if err != nil {
		return nil, err
	}
	target, err := preflight.Borrow(ctx, s, f.scenario.drivers.all, serve)
	if err != nil {
		return nil, unprepared(err)
	}
	defer target.Close()
	stage, err := replay.Open(ctx, target, replay.Config{Drivers: f.scenario.drivers.all, TakeOver: f.takeOver})
	if err != nil {
		return nil, unprepared(err)
	}
	log := newLog()
	defer func() {
		if err := stage.Close(ctx); err != nil {
			log.Warn("could not clean up the target", "cause", s.Redactor()(err.Error()))
		}
	}()
	if err := stage.Lacks(s.Steps); err != nil {
		return nil, usageError{errors.New(s.Locate(err.Error()))}
	}
	needed := cmp.Or(f.tries, replay.TriesNeeded(s.Seen))
	log.Info("replaying", "target", s.Target.String(), "calls", s.Steps.Calls(), "tries", needed)
	return stage.Replay(ctx, needed, limit), nil
}
