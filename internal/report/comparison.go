package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/leasesoak/leasesoak/internal/report/compare"
	"github.com/leasesoak/leasesoak/internal/result"
)

// ComparisonText writes a comparison of runs for a terminal.
func ComparisonText(w io.Writer, c *compare.Comparison, color bool) error {
	return describeComparison(c).text(w, color)
}

// ComparisonMarkdown writes a comparison of runs for a pull request.
func ComparisonMarkdown(w io.Writer, c *compare.Comparison) error {
	return describeComparison(c).markdown(w)
}

func describeComparison(c *compare.Comparison) document {
	verdicts := [...]string{result.Inconclusive: "INCONCLUSIVE", result.Pass: "NO REGRESSION", result.Fail: "REGRESSION"}
	d := document{
		Verdict: cell{verdicts[c.Verdict], verdictTone(c.Verdict)},
		Reasons: c.Reasons,
		Subject: c.Candidate + " against " + strings.Join(c.Baselines, ", "),
	}
	for _, s := range []section{{Title: "Warnings", Notes: c.Warnings}, differences(c), invariantChanges(c)} {
		if !s.empty() {
			d.Sections = append(d.Sections, s)
		}
	}
	return d
}

func finding(f compare.Finding) cell {
	tones := map[compare.Finding]tone{compare.Worse: bad, compare.Better: good, compare.Same: faint, compare.Noise: faint}
	return cell{string(f), tones[f]}
}

func differences(c *compare.Comparison) section {
	units := map[compare.Unit]func(float64) string{
		compare.Millis:    millis,
		compare.PerSecond: func(rate float64) string { return amount(rate) + "/s" },
		compare.Share:     func(share float64) string { return amount(100*share) + "%" },
	}
	var rows [][]cell
	for _, d := range c.Differences {
		show := units[d.Unit]
		var change cell
		if d.Baseline > 0 {
			change = say(fmt.Sprintf("%+.1f%%", 100*(d.Candidate/d.Baseline-1)))
		}
		rows = append(rows, []cell{say(d.Name), say(show(d.Baseline)), say(show(d.Candidate)), change, say("±" + show(d.Noise)), finding(d.Finding)})
	}
	return section{Title: "Measures", Table: newTable([]column{
		words("measure"), numbers("baseline"), numbers("candidate"), numbers("change"), numbers("noise"), words("finding"),
	}, rows)}
}

func invariantChanges(c *compare.Comparison) section {
	var rows [][]cell
	for _, i := range c.Invariants {
		rows = append(rows, []cell{say(i.Name), alarm(i.Baseline), alarm(i.Candidate), finding(i.Finding)})
	}
	return section{Title: "Violations", Table: newTable([]column{words("invariant"), numbers("baseline"), numbers("candidate"), words("finding")}, rows)}
}
