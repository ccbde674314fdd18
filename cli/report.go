package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/result"
)

func newReportCommand() *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:   "report DIR",
		Short: "Show a run's result, finished or not",
		Long: "Write the report of a run folder to stdout. It works while the run is going.\n\n" +
			"The exit status is 0 whatever the verdict.",
		Example: "  leasesoak report DIR\n  leasesoak report DIR --format markdown > comment.md",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			write, known := map[string]func(io.Writer, *result.Result) error{
				"text":     func(w io.Writer, r *result.Result) error { return report.Text(w, r, stdoutTakesColor()) },
				"markdown": report.Markdown,
				"html":     report.HTML,
				"junit":    report.JUnit,
			}[strings.ToLower(format)]
			if !known {
				return usageError{fmt.Errorf("unknown format %q: use text, markdown, html or junit", format)}
			}
			r, err := result.Read(args[0])
			if err != nil {
				return unreadableRun(args[0], err)
			}
			return write(command.OutOrStdout(), r)
		},
	}
	command.Flags().StringVar(&format, "format", "text", "text, markdown, html or junit")
	offer(command, "format", "text", "markdown", "html", "junit")
	return command
}

func unreadableRun(dir string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = fmt.Errorf("%s has no %s: it is not a run folder, or its run has only just started", dir, result.FileName)
	}
	return usageError{err}
}

func stdoutTakesColor() bool {
	return term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == ""
}
