// Package compare says whether a run is worse than its baselines by more than
// noise. It does not know how the answer is shown.
package compare

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
)

// quietMillis is noise that any shared machine has, however fast the target.
const quietMillis = 5

// Options say how large a change must be to count.
type Options struct {
	// MinEffect is a share of the baseline.
	MinEffect  float64
	MinLatency time.Duration
}

// Defaults returns the options that the command starts from.
func Defaults() Options { return Options{MinEffect: 0.15, MinLatency: 500 * time.Microsecond} }

// Comparison is a candidate held against its baselines.
type Comparison struct {
	// Verdict is Fail on a regression, and Inconclusive if the runs cannot rule one out.
	Verdict     result.Verdict
	Reasons     []string
	Warnings    []string
	Baselines   []string
	Candidate   string
	Differences []Difference
	Invariants  []Violations
}

// Finding is what a difference amounts to.
type Finding string

// The findings.
const (
	Worse  Finding = "worse"
	Better Finding = "better"
	// Same is below the minimum effect, and Noise is above it but within the noise.
	Same  Finding = "same"
	Noise Finding = "within noise"
	// StillBroken and Untested are for invariants.
	StillBroken Finding = "still violated"
	Untested    Finding = "no longer tested"
)

// Violations is an invariant's count in the worst baseline and in the candidate.
type Violations struct {
	Name                string
	Baseline, Candidate uint64
	Finding             Finding
}

// Runs compares a candidate with one or more baselines.
func Runs(baselines []Folder, candidate Folder, options Options) *Comparison {
	c := &Comparison{
		Candidate:   candidate.Name,
		Differences: differences(baselines, candidate, options),
		Invariants:  violations(baselines, candidate),
	}
	for _, baseline := range baselines {
		c.Baselines = append(c.Baselines, baseline.Name)
		if warning := scenarioWarning(baseline, candidate); warning != "" {
			c.Warnings = append(c.Warnings, warning)
		}
	}
	if candidate.Verdict == result.Fail {
		c.Warnings = append(c.Warnings, candidate.Name+" failed by itself: "+strings.Join(candidate.Reasons, "; "))
	}
	c.decide(append(slices.Clone(baselines), candidate), options)
	return c
}

func (c *Comparison) decide(runs []Folder, options Options) {
	var regressions, doubts, slower []string
	for _, v := range c.Invariants {
		switch v.Finding {
		case Worse:
			regressions = append(regressions, v.Name+" is violated, and was not before")
		case Untested:
			doubts = append(doubts, v.Name+" is no longer put to the test")
		}
	}
	for _, d := range c.Differences {
		if d.Finding == Worse {
			slower = append(slower, d.Name)
		}
	}
	if len(slower) > 0 {
		regressions = append(regressions, "worse beyond noise: "+strings.Join(slower, ", "))
	}
	for _, run := range runs {
		switch {
		case run.Run != nil && run.Run.Unfinished:
			doubts = append(doubts, run.Name+" has not finished")
		case run.Verdict == result.Inconclusive:
			doubts = append(doubts, run.Name+" was inconclusive: "+strings.Join(run.Reasons, "; "))
		}
	}
	sharpest, measured := c.sharpestLatency()
	if !measured {
		doubts = append(doubts, fmt.Sprintf("no kind of call was made %d times in every run", fewestForMedian))
	} else if sharpest.Noise > max(sharpest.Baseline, quietMillis) {
		doubts = append(doubts, "latency was so noisy that it could have doubled unseen: use a quieter machine or longer runs")
	}
	switch {
	case len(regressions) > 0:
		c.Verdict, c.Reasons, c.Warnings = result.Fail, regressions, append(c.Warnings, doubts...)
	case len(doubts) > 0:
		c.Verdict, c.Reasons = result.Inconclusive, doubts
	default:
		c.Verdict = result.Pass
		c.Reasons = []string{fmt.Sprintf("none of %d measures is worse by both %.4g%% and its noise", len(c.Differences), 100*options.MinEffect)}
		if hidden := max(sharpest.Noise, result.Millis(options.MinLatency)) / sharpest.Baseline; hidden > options.MinEffect {
			c.Warnings = append(c.Warnings, fmt.Sprintf("a slowdown of under %.0f%% would not have shown", 100*hidden))
		}
	}
}

// sharpestLatency returns the measure of latency that has the least noise for its size.
func (c *Comparison) sharpestLatency() (sharpest Difference, found bool) {
	for _, d := range c.Differences {
		if d.Unit == Millis && (!found || d.Noise/d.Baseline < sharpest.Noise/sharpest.Baseline) {
			sharpest, found = d, true
		}
	}
	return sharpest, found
}

// violations lists the invariants that some run broke, or that the candidate stopped testing.
func violations(baselines []Folder, candidate Folder) []Violations {
	var changes []Violations
	for _, now := range candidate.Invariants {
		var before check.Invariant
		for _, baseline := range baselines {
			for _, then := range baseline.Invariants {
				if then.Name == now.Name {
					before.Violations, before.Checked = max(before.Violations, then.Violations), max(before.Checked, then.Checked)
				}
			}
		}
		change := Violations{Name: now.Name, Baseline: before.Violations, Candidate: now.Violations}
		switch {
		case now.Violations > 0 && before.Violations > 0:
			change.Finding = StillBroken
		case now.Violations > 0:
			change.Finding = Worse
		case now.Checked == 0 && now.NotApplicable == "" && before.Checked > 0:
			change.Finding = Untested
		case now.Checked > 0 && before.Violations > 0:
			change.Finding = Better
		default:
			continue
		}
		changes = append(changes, change)
	}
	return changes
}
