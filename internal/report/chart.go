package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The plot's edges within a chart.
const (
	plotLeft  = 64.0
	plotRight = figureWidth - 24.0
	plotTop   = 20.0
	axisRoom  = 26.0
	// letterWidth is about the width of a label's letter.
	letterWidth = 6.6
)

// chart is lines over two axes.
type chart struct {
	title  string
	height float64
	x, y   axis
	lines  []line
	// phases are named along the top, and faults shaded.
	phases, faults []band
	// show words a value of y in the hints. Without it there are none.
	show func(float64) string
}

type line struct {
	name string
	// color counts from 1, through the palette in page.css.
	color  int
	points []point
}

// point breaks its line if y is NaN.
type point struct{ x, y float64 }

type band struct {
	from, to float64
	name     string
}

// extent returns the least value above zero, and the greatest.
func extent(lines []line) (low, high float64) {
	for _, l := range lines {
		for _, p := range l.points {
			if p.y > 0 && (low == 0 || p.y < low) {
				low = p.y
			}
			if p.y > high {
				high = p.y
			}
		}
	}
	return low, high
}

func (c chart) bottom() float64          { return c.height - axisRoom }
func (c chart) across(x float64) float64 { return c.x.place(x, plotLeft, plotRight) }
func (c chart) up(y float64) float64     { return c.y.place(y, c.bottom(), plotTop) }

func (c chart) draw() figure {
	f := figure{Title: c.title, Height: c.height}
	for _, t := range c.y.ticks {
		f.rule(plotLeft, c.up(t.value), plotRight, c.up(t.value), "grid")
		f.Labels = append(f.Labels, label{plotLeft - 8, c.up(t.value) + 4, t.text, "end"})
	}
	for _, t := range c.x.ticks {
		f.rule(c.across(t.value), c.bottom(), c.across(t.value), c.bottom()+5, "grid")
		f.Labels = append(f.Labels, label{c.across(t.value), c.height - 6, t.text, "middle"})
	}
	for _, l := range c.lines {
		class := "c" + strconv.Itoa(l.color)
		f.Paths = append(f.Paths, path{c.trace(l), "line " + class})
		f.Legend = append(f.Legend, key{class, l.name})
	}
	c.drawHints(&f)
	c.drawBands(&f)
	return f
}

func (c chart) trace(l line) string {
	var steps strings.Builder
	// A piece starts with a step of no length, so that a lone point shows as a dot.
	const begin, extend = "M%.1f %.1fh0", "L%.1f %.1f"
	step := begin
	for _, p := range l.points {
		if math.IsNaN(p.y) {
			step = begin
			continue
		}
		fmt.Fprintf(&steps, step, c.across(p.x), c.up(p.y))
		step = extend
	}
	return steps.String()
}

func (c chart) drawBands(f *figure) {
	for _, phase := range c.phases {
		from, to := c.across(phase.from), c.across(phase.to)
		f.rule(from, 4, from, c.bottom(), "phase")
		if float64(len(phase.name))*letterWidth+6 < to-from {
			f.Labels = append(f.Labels, label{from + 5, 13, phase.name, ""})
		}
	}
	for _, fault := range c.faults {
		from := c.across(fault.from)
		f.Boxes = append(f.Boxes, box{from, plotTop, max(c.across(fault.to)-from, 2), c.bottom() - plotTop, "fault", fault.name})
	}
	if len(c.faults) > 0 {
		f.Legend = append(f.Legend, key{"fault", "fault or outage"})
	}
}

// drawHints lays strips over the plot that give the values under the pointer.
// The lines must share their values of x.
func (c chart) drawHints(f *figure) {
	if c.show == nil {
		return
	}
	points := c.lines[0].points
	width := (plotRight - plotLeft) / float64(len(points))
	for i, p := range points {
		hint := "at " + span(p.x)
		for _, l := range c.lines {
			if y := l.points[i].y; !math.IsNaN(y) {
				hint += ", " + l.name + " " + c.show(y)
			}
		}
		f.Boxes = append(f.Boxes, box{c.across(p.x) - width/2, plotTop, width, c.bottom() - plotTop, "hint", hint})
	}
}
