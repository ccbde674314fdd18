package hunt

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

const reproFile = "repro.yaml"

// Conclude returns the hunt's result, and writes the reproducer if it has one.
func (s *Strategy) Conclude(dir string, rounds [][]series.Trial, stopped bool) (*result.Result, error) {
	p := s.replay(rounds)
	shown := p.shown()
	r := &result.Result{
		Format: result.Format, Report: total(p.searching.trials), Guarantees: shown.Result.Guarantees,
		Assumptions: shown.Result.Assumptions, Latency: shown.Result.Latency,
		Errors: shown.Result.Errors, WireFaults: shown.Result.WireFaults,
		Run: &result.RunInfo{
			Started: rounds[0][0].Result.Run.Started, Lease: shown.Result.Run.Lease,
			Command: []string{"leasesoak", "hunt", filepath.Join(dir, "scenario.yaml"), "--duration", scenario.Duration(s.budget).String()},
		},
		Hunt: &result.Hunt{Budget: s.budget.Seconds(), Searched: p.searching.elapsed.spent.Seconds(), Trials: p.trials, Shown: shown.Folder},
	}
	r.Witnesses, r.Answers, r.Features = witnesses(shown), shown.Result.Answers, shown.Result.Features
	found := p.searching.found
	if found == nil {
		r.Doubts = p.doubts(stopped)
		if r.Decide(); r.Verdict == result.Pass {
			r.Reasons[0] += fmt.Sprintf(", in %d trials", len(p.trials))
		}
		for _, t := range p.searching.untried {
			r.Hunt.Untried = append(r.Hunt.Untried, t.name)
		}
		if len(r.Hunt.Untried) > 0 && p.obstacle == "" {
			r.Reasons = append(r.Reasons, "not tried, for lack of time: "+strings.Join(r.Hunt.Untried, ", "))
		}
		return r, nil
	}
	r.Settling, r.Thresholds, r.Incidents = shown.Result.Settling, shown.Result.Thresholds, shown.Result.Incidents
	r.Decide()
	best := newMeasuring(s, *found, p.smallest()).best()
	if p.measuring != nil {
		best = p.measuring.best()
	}
	file := filepath.Join(dir, reproFile)
	r.Hunt.Found = found.name
	if p.scripting != nil {
		p.scripting.report(dir, r.Hunt)
	}
	r.Hunt.Repro = &result.Repro{
		File: reproFile, Command: []string{"leasesoak", "run", file},
		Summary: summarize(best.scenario, found.Result), Runs: best.runs, Reproduced: best.hits, FailedOn: best.failedOn,
	}
	return r, atomicfile.Write(file, best.scenario.YAML())
}

// smallest is the least that is known to fail, wherever the hunt was stopped.
func (p *progress) smallest() sample {
	if p.shrinking == nil {
		return sample{p.searching.found.Scenario, p.searching.found.count}
	}
	return p.shrinking.smallest
}

// shown is the trial that stands for the hunt.
func (p *progress) shown() series.Trial {
	if p.searching.found != nil {
		return p.searching.found.Trial
	}
	trials := p.searching.trials
	return trials[max(slices.IndexFunc(trials, func(t series.Trial) bool { return whyInconclusive(t) == "" }), 0)]
}

// witnesses returns a trial's, with their files as seen from the hunt's folder.
func witnesses(trial series.Trial) []check.Witness {
	moved := append([]check.Witness{}, trial.Result.Witnesses...)
	for i, witness := range moved {
		if witness.File != "" {
			moved[i].File = path.Join(trial.Folder, witness.File)
		}
	}
	return moved
}

// doubts are what keeps a hunt that found nothing from passing.
func (p *progress) doubts(stopped bool) []string {
	if p.obstacle != "" {
		return []string{p.obstacle}
	}
	var doubts, causes []string
	if stopped {
		doubts = append(doubts, "the hunt was stopped before its time was up")
	}
	var conclusive []series.Trial
	for _, trial := range p.searching.trials {
		if cause := whyInconclusive(trial); cause != "" {
			causes = append(causes, cause)
		} else {
			conclusive = append(conclusive, trial)
		}
	}
	if len(conclusive) < 2*len(causes) {
		return append(doubts, fmt.Sprintf("%d of %d trials were inconclusive, the first because %s", len(causes), len(p.trials), causes[0]))
	}
	if untested := (&result.Result{Report: total(conclusive)}).Untested(); len(untested) > 0 {
		doubts = append(doubts, fmt.Sprintf("no conclusive trial put %s to the test: give the hunt a longer --duration, or more agents", strings.Join(untested, ", ")))
	}
	return doubts
}

// total adds up the trials' counts.
func total(trials []series.Trial) check.Report {
	sum := check.Report{Hazards: []check.Hazard{}}
	for _, trial := range trials {
		result.AddCounts(&sum, trial.Result.Report)
	}
	return sum
}
