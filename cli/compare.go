package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/report/compare"
)

func newCompareCommand() *cobra.Command {
	options := compare.Defaults()
	var format string
	command := &cobra.Command{
		Use:   "compare BASELINE... CANDIDATE",
		Short: "Say whether a run is worse than earlier ones by more than noise",
		Long: "Compare the last run folder with the others in latency, throughput, errors and invariants.\n\n" +
			"Exit status: 0 no regression; 1 a regression; 2 bad usage; 3 the runs cannot tell.",
		Example: "  leasesoak compare before after\n  leasesoak compare monday tuesday wednesday today --min-effect 5%",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(command *cobra.Command, dirs []string) error {
			write, known := map[string]func(io.Writer, *compare.Comparison) error{
				"text":     func(w io.Writer, c *compare.Comparison) error { return report.ComparisonText(w, c, stdoutTakesColor()) },
				"markdown": report.ComparisonMarkdown,
			}[strings.ToLower(format)]
			if !known {
				return usageError{fmt.Errorf("unknown format %q: use text or markdown", format)}
			}
			var runs []compare.Folder
			for _, dir := range dirs {
				run, err := compare.Read(dir)
				if err != nil {
					return unreadableRun(dir, err)
				}
				runs = append(runs, run)
			}
			comparison := compare.Runs(runs[:len(runs)-1], runs[len(runs)-1], options)
			if err := write(command.OutOrStdout(), comparison); err != nil {
				return err
			}
			return verdictError(comparison.Verdict)
		},
	}
	flags := command.Flags()
	flags.StringVar(&format, "format", "text", "text or markdown")
	flags.Var((*percentFlag)(&options.MinEffect), "min-effect", "the smallest change that counts, as a share of the baseline")
	flags.Var((*timeFlag)(&options.MinLatency), "min-latency", "the smallest change in latency that counts")
	return command
}

// percentFlag is a share that is typed as 15%.
type percentFlag float64

func (p *percentFlag) Type() string   { return "percent" }
func (p *percentFlag) String() string { return fmt.Sprintf("%.4g%%", 100*float64(*p)) }

func (p *percentFlag) Set(text string) error {
	digits, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	// Without the sign, 0.1 could mean either a tenth or a thousandth.
	if percent, err := strconv.ParseFloat(digits, 64); err == nil && (percent >= 1 || percent == 0 || marked && percent > 0) {
		*p = percentFlag(percent / 100)
		return nil
	}
	return fmt.Errorf("%q is not a percentage such as 15%%", text)
}
