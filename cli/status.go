package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
)

// status is what --json prints.
type status struct {
	Format int `json:"format"`
	bus.Progress
}

const statusFormat = 1

func newStatusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "status [DIR]",
		Short:   "Say how a run stands",
		Long:    "Say how a run stands. With no DIR it is the newest under " + runsFolder + " that is still going.",
		Example: "  leasesoak status\n  leasesoak status runs/nightly --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			folder, err := findRun(args)
			if err != nil {
				return err
			}
			progress, line, err := statusOf(command.Context(), folder)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(status{statusFormat, progress})
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s: %s\n", folder.Dir, line)
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the status as JSON")
	return command
}

func statusOf(ctx context.Context, folder *runfolder.Folder) (progress bus.Progress, line string, err error) {
	if found, done := folder.Finished(); done {
		progress = bus.Progress{Run: folder.ID, Stage: bus.Finished, Verdict: found.Verdict.String(), Calls: found.Calls}
		for _, invariant := range found.Invariants {
			progress.Violations += invariant.Violations
		}
		return progress, "finished: " + progress.Verdict, nil
	}
	if !folder.Running() {
		return bus.Progress{Run: folder.ID, Stage: bus.Interrupted}, "interrupted; `leasesoak resume` carries it on", nil
	}
	err = callRun(folder, func(live bus.Channel) (err error) {
		progress, err = live.Status(ctx)
		return err
	})
	return progress, progressLine(progress), err
}

// findRun prefers a run that is going to a newer one that is not.
func findRun(args []string) (*runfolder.Folder, error) {
	if len(args) == 1 {
		folder, err := runfolder.Open(args[0])
		if err != nil {
			return nil, usageError{err}
		}
		return folder, nil
	}
	// The pattern is well formed, and a folder that cannot be read has no runs.
	dirs, _ := filepath.Glob(filepath.Join(runsFolder, "*"))
	var folders []*runfolder.Folder
	for _, dir := range dirs {
		if folder, err := runfolder.Open(dir); err == nil {
			folders = append(folders, folder)
		}
	}
	if len(folders) == 0 {
		return nil, usageError{fmt.Errorf("there is no run under %s: name its folder", runsFolder)}
	}
	slices.SortFunc(folders, func(a, b *runfolder.Folder) int { return b.Started.Compare(a.Started) })
	return folders[max(slices.IndexFunc(folders, (*runfolder.Folder).Running), 0)], nil
}

func callRun(folder *runfolder.Folder, call func(bus.Channel) error) error {
	access := folder.Access()
	if err := access.Check(); err != nil {
		return usageError{err}
	}
	connection, err := access.ConnectNATS()
	if err == nil {
		defer connection.Close()
		err = call(connection.Channel(folder.ID))
	}
	if err != nil {
		return fmt.Errorf("the run in %s does not answer: %w", folder.Dir, err)
	}
	return nil
}
