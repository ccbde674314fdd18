package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/internal/result"
)

// mostFaultsDrawn is more than a chart has room to tell apart.
const mostFaultsDrawn = 1000

func overTimeSection(r *result.Result, d depth) section {
	if d == brief || len(r.Timeline) == 0 {
		return section{}
	}
	trace := func(name string, color int, read func(result.Point) float64) line {
		l := line{name: name, color: color}
		for _, p := range r.Timeline {
			l.points = append(l.points, point{p.At + p.Seconds/2, read(p)})
		}
		return l
	}
	latency := overTime(r, "Latency of all calls", millis,
		trace("max", 9, func(p result.Point) float64 { return measured(p.Max) }),
		trace("p99", 2, func(p result.Point) float64 { return measured(p.P99) }),
		trace("p50", 1, func(p result.Point) float64 { return measured(p.P50) }))
	latency.y, latency.height = latencyAxis(extent(latency.lines)), 220
	charts := []chart{
		latency,
		overTime(r, "Throughput, each second", amount,
			trace("calls", 1, func(p result.Point) float64 { return p.CallsPerSecond }),
			trace("tasks completed", 3, func(p result.Point) float64 { return p.CompletedPerSecond }),
			trace("errors", 4, func(p result.Point) float64 { return p.ErrorsPerSecond })),
		overTime(r, "Tasks", amount,
			trace("held", 1, func(p result.Point) float64 { return p.Held }),
			trace("backlog", 2, func(p result.Point) float64 { return p.Backlog })),
	}
	if slices.ContainsFunc(r.Timeline, func(p result.Point) bool { return p.TargetMemory > 0 }) {
		charts = append(charts, overTime(r, "The target's memory", func(bytes float64) string { return humanize.Bytes(uint64(bytes)) },
			trace("resident", 5, func(p result.Point) float64 { return measured(float64(p.TargetMemory)) })))
	}
	s := section{Title: "Over time"}
	for _, c := range charts {
		s.Figures = append(s.Figures, c.draw())
	}
	if width := r.Timeline[0].Seconds; width > 1 {
		s.Remarks = []string{"Each point covers " + span(width) + "."}
	}
	return s
}

// measured leaves a gap in a line where a zero means that there is no value.
func measured(value float64) float64 {
	if value == 0 {
		return math.NaN()
	}
	return value
}

func overTime(r *result.Result, title string, show func(float64) string, lines ...line) chart {
	last := r.Timeline[len(r.Timeline)-1]
	_, high := extent(lines)
	c := chart{title: title, height: 170, x: timeAxis(last.At + last.Seconds), y: linearAxis(high, show), lines: lines, show: show}
	for _, p := range r.Timeline {
		if len(c.phases) == 0 || c.phases[len(c.phases)-1].name != p.Phase {
			c.phases = append(c.phases, band{from: p.At, name: p.Phase})
		}
		c.phases[len(c.phases)-1].to = p.At + p.Seconds
	}
	for _, incident := range r.Incidents[:min(len(r.Incidents), mostFaultsDrawn)] {
		c.faults = append(c.faults, band{incident.Start, incident.End, fmt.Sprintf("%.40s at %s", incident.Kind, span(incident.Start))})
	}
	return c
}

// percentileCurves draws each call's distribution, as far into the tail as it has samples.
func percentileCurves(r *result.Result) []figure {
	c := chart{title: "Latency by percentile", height: 280}
	nines := 1.0
	for i, name := range callsMade(r) {
		l := line{name: name, color: i + 1}
		for _, p := range r.Latency[name].Curve {
			if above := 1 - p.Percentile/100; above*float64(r.Latency[name].Count) > 0.999 {
				l.points = append(l.points, point{-math.Log10(above), p.Millis})
				nines = max(nines, -math.Log10(above))
			}
		}
		if len(l.points) > 0 {
			c.lines = append(c.lines, l)
		}
	}
	if len(c.lines) == 0 {
		return nil
	}
	c.y = latencyAxis(extent(c.lines))
	c.x = steppedAxis(0, nines+0.05, 1, func(nines float64) string {
		return strconv.FormatFloat(100-100/math.Pow(10, nines), 'g', 8, 64) + "%"
	})
	c.x.ticks = append(c.x.ticks, tick{math.Log10(2), "50%"})
	return []figure{c.draw()}
}
