package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/result"
)

type checkFlags struct {
	json        bool
	export, out string
}

func newCheckCommand() *cobra.Command {
	var flags checkFlags
	command := &cobra.Command{
		Use:   "check PATH",
		Short: "Judge a run folder or a history file again, offline",
		Long: "Judge a run folder again, or a history that your own clients recorded as JSON Lines:\n" +
			"one call a line, in any order, larger than memory if need be. PATH is not changed.",
		Example: "  leasesoak check calls.jsonl\n" +
			"  leasesoak check calls.jsonl --json --out findings\n" +
			"  leasesoak check runs/nightly --export nightly.jsonl",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			err := flags.check(command, args[0])
			if _, bad := errors.AsType[store.BadInput](err); bad {
				return usageError{err}
			}
			return err
		},
	}
	command.Flags().BoolVar(&flags.json, "json", false, "print the result as JSON")
	command.Flags().StringVar(&flags.export, "export", "", "also write the history as JSON Lines to `FILE`, or to stdout if it is -")
	command.Flags().StringVar(&flags.out, "out", "", "save each witness as a history file under `DIR`")
	return command
}

func (f checkFlags) check(command *cobra.Command, path string) error {
	stdout, color := command.OutOrStdout(), stdoutTakesColor()
	if err := f.exportHistory(path, stdout); err != nil {
		return err
	}
	if f.export == "-" {
		stdout, color = command.ErrOrStderr(), false
	}
	r, err := evidence.Check(path)
	if err == nil && f.out != "" {
		err = evidence.SaveWitnesses(f.out, &r.Report)
	}
	if err != nil {
		return err
	}
	if f.json {
		err = r.Write(stdout)
	} else {
		err = report.Text(stdout, r, color)
	}
	if err != nil || r.Verdict == result.Pass {
		return err
	}
	return verdictError(r.Verdict)
}

func (f checkFlags) exportHistory(path string, stdout io.Writer) error {
	if f.export == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return usageError{fmt.Errorf("--export reads %s twice, so it must be a file or a folder", path)}
	}
	switch {
	case f.export != "-":
		return store.ExportFile(path, f.export)
	case f.json:
		return usageError{errors.New("--json and --export - both write to stdout: export to a file")}
	}
	return store.Export(path, stdout)
}
