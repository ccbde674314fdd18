package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/internal/result"
)

// capacityAnswer is the yes or no that a search for a goal opens with.
func capacityAnswer(r *result.Result) (cell, bool) {
	if r.Capacity == nil || r.Capacity.Goal == nil || r.Verdict == result.Inconclusive {
		return cell{}, false
	}
	return cell{map[result.Verdict]string{result.Pass: "YES", result.Fail: "NO"}[r.Verdict], verdictTone(r.Verdict)}, true
}

func capacityTiles(c *result.Capacity) []tile {
	var shown []tile
	if s := c.Sustained; s != nil {
		shown = []tile{
			{say(amount(s.Agents.Value)), "agents sustained"},
			{say(amount(s.TasksPerSecond.Value) + "/s"), "tasks sustained"},
			{say(amount(s.CallsPerSecond.Value) + "/s"), "calls sustained"},
		}
	}
	if c.SafeLease != nil {
		shown = append(shown, tile{say(millis(1000 * c.SafeLease.Seconds)), "shortest safe lease"})
	}
	return shown
}

func loadUnit(c *result.Capacity) string {
	if c.Varied == "rate" {
		return "tasks a second"
	}
	return "agents"
}

func capacity(r *result.Result, d depth) section {
	c := r.Capacity
	if c == nil || r.Calls == 0 {
		return section{}
	}
	s := section{Title: "Capacity", Table: stepTable(c), Notes: capacityNotes(c), Remarks: []string{
		"Profile: " + c.Profile + ".",
		"A step holds when: " + strings.Join(c.Rules, "; ") + ".",
		"Rates and p50 leave out the warm-up. The worst p99 is that of the trial's slowest kind of call.",
		"Invariants and hazards are counted over all trials. The rest of this report is of " + c.Shown + ".",
	}}
	if d == full {
		s.Figures = capacityCurves(c)
	}
	return s
}

func capacityNotes(c *result.Capacity) []string {
	var notes []string
	if c.Sustained != nil {
		calls := c.Sustained.CallsPerSecond
		notes = append(notes, fmt.Sprintf("At capacity the target answers %s calls a second (%s to %s), idle polls included.",
			amount(calls.Value), amount(calls.Low), amount(calls.High)))
	}
	if c.Knee > 0 {
		notes = append(notes, fmt.Sprintf("The knee is at %s %s: past it, latency grows faster than throughput.", amount(c.Knee), loadUnit(c)))
	} else if c.Sustained != nil {
		notes = append(notes, "The loads tried show no knee.")
	}
	if safe := c.SafeLease; safe != nil {
		notes = append(notes, fmt.Sprintf("The shortest safe lease is %s, or %s to outlast a lost heartbeat: they come every %s, and the slowest of %s took %s.",
			millis(1000*safe.Seconds), millis(1000*safe.OneLost), span(safe.Interval), count(safe.Heartbeats), millis(safe.Slowest)))
	} else if c.Sustained != nil {
		notes = append(notes, "There were too few heartbeats to name a safe lease.")
	}
	if c.Sustained != nil {
		notes = append(notes, lawInWords(c))
	}
	return notes
}

func lawInWords(c *result.Capacity) string {
	law := c.Fit
	if law == nil {
		return "Too few loads were measured to fit the Universal Scalability Law."
	}
	quality := fmt.Sprintf("R² %.2f, worst miss %.0f%%", law.R2, 100*law.WorstMiss)
	if !law.Good {
		return fmt.Sprintf("The Universal Scalability Law fits poorly (%s), so nothing is forecast.", quality)
	}
	fit := fmt.Sprintf("The Universal Scalability Law fits (%s) with contention %.2g and coherence %.2g", quality, law.Sigma, law.Kappa)
	if law.Peak == nil {
		return fit + ", and has no peak near the loads tried."
	}
	return fmt.Sprintf("%s. Whatever the latency, it forecasts a peak of %s tasks a second under a load of %s %s.",
		fit, amount(law.Peak.TasksPerSecond), amount(math.Round(law.Peak.Load)), loadUnit(c))
}

func stepTable(c *result.Capacity) *table {
	var rows [][]cell
	known := func(value float64, show func(float64) string) cell {
		if value == 0 {
			return cell{}
		}
		return say(show(value))
	}
	for i, s := range c.Steps {
		outcome := cell{s.Detail, doubtful}
		switch s.Outcome {
		case result.StepHeld:
			outcome = cell{"held", good}
		case result.StepViolated:
			outcome.Tone = bad
		case result.StepRamp:
			outcome.Tone = faint
		case result.StepVoid:
			outcome = cell{"not counted: " + s.Detail, faint}
		}
		rows = append(rows, []cell{
			say(count(uint64(i + 1))), say(count(uint64(s.Agents))), known(s.Asked, amount), known(s.TasksPerSecond, amount),
			known(s.CallsPerSecond, amount), known(s.P50, millis), known(s.P99, millis), outcome,
		})
	}
	return newTable([]column{
		numbers("trial"), numbers("agents"), numbers("asked/s"), numbers("tasks/s"), numbers("calls/s"), numbers("p50"), numbers("worst p99"), words("outcome"),
	}, rows)
}

func capacityCurves(c *result.Capacity) []figure {
	steps := slices.DeleteFunc(slices.Clone(c.Steps), func(s result.Step) bool { return s.Outcome == result.StepVoid || s.P50 == 0 })
	if len(steps) < 2 {
		return nil
	}
	slices.SortStableFunc(steps, func(a, b result.Step) int { return cmp.Compare(a.Load, b.Load) })
	asked, p50, p99 := line{name: "asked for", color: 9}, line{name: "p50", color: 1}, line{name: "worst p99", color: 2}
	held, failed := line{name: "held", color: 3}, line{name: "did not hold", color: 4}
	for _, s := range steps {
		asked.points = append(asked.points, point{s.Load, measured(s.Asked)})
		p50.points, p99.points = append(p50.points, point{s.Load, s.P50}), append(p99.points, point{s.Load, s.P99})
		dots := &failed
		if s.Outcome == result.StepHeld {
			dots = &held
		}
		dots.points = append(dots.points, point{s.Load, s.TasksPerSecond}, point{s.Load, math.NaN()})
	}
	top := steps[len(steps)-1].Load
	throughput := chart{title: "Tasks completed a second, by " + loadUnit(c), height: 250, x: linearAxis(top, amount), lines: []line{asked}}
	if c.Fit != nil && c.Fit.Good {
		throughput.lines = append(throughput.lines, lawLine(*c.Fit, steps[0].Load, top))
	}
	throughput.lines = append(throughput.lines, held, failed)
	_, high := extent(throughput.lines)
	throughput.y = linearAxis(high, amount)
	latency := chart{title: "Latency, by " + loadUnit(c), height: 200, x: throughput.x, lines: []line{p99, p50}}
	latency.y = latencyAxis(extent(latency.lines))

	dotted := throughput.draw()
	for i := len(dotted.Paths) - 2; i < len(dotted.Paths); i++ {
		dotted.Paths[i].Class += " dots"
	}
	return []figure{markLoads(dotted, throughput, c), markLoads(latency.draw(), latency, c)}
}

func lawLine(law result.Scalability, from, to float64) line {
	const pieces = 50
	l := line{name: "Universal Scalability Law", color: 5}
	for i := range pieces + 1 {
		load := from + (to-from)*float64(i)/pieces
		l.points = append(l.points, point{load, law.At(load)})
	}
	return l
}

// markLoads rules off the knee, the capacity and the goal. Their names go on
// different sides and heights, since the loads may be the same.
func markLoads(f figure, drawn chart, c *result.Capacity) figure {
	mark := func(load, shift, height float64, name, class string) {
		if load > 0 && load <= drawn.x.high {
			f.rule(drawn.across(load), 4, drawn.across(load), drawn.bottom(), "phase")
			f.Labels = append(f.Labels, label{drawn.across(load) + shift, height, name, class})
		}
	}
	mark(c.Knee, -5, 13, "knee", "ink end")
	if c.Sustained != nil {
		var load float64
		for _, s := range c.Steps {
			if s.Folder == c.Shown && s.CallsPerSecond > 0 {
				// The answer may be scaled down from the trial that is shown.
				load = s.Load * min(c.Sustained.CallsPerSecond.Value/s.CallsPerSecond, 1)
			}
		}
		mark(load, 5, 13, "capacity", "ink")
	}
	if c.Goal != nil {
		mark(c.Goal.Load, -5, drawn.bottom()-6, "goal", "ink end")
	}
	return f
}
