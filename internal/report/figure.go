package report

import (
	"fmt"
	"math"
)

// figureWidth is the width of every figure, in SVG units.
const figureWidth = 1000

// figure is a drawing that the page turns into SVG. Its classes are in page.css.
type figure struct {
	Title  string
	Height float64
	Legend []key
	// These are drawn in this order.
	Boxes  []box
	Paths  []path
	Labels []label
}

// key is an entry of a legend.
type key struct{ Class, Name string }

type box struct {
	X, Y, Width, Height float64
	Class               string
	// Hint appears under the pointer.
	Hint string
}

type path struct{ Steps, Class string }

type label struct {
	X, Y        float64
	Text, Class string
}

func (f *figure) rule(x1, y1, x2, y2 float64, class string) {
	f.Paths = append(f.Paths, path{fmt.Sprintf("M%.1f %.1fL%.1f %.1f", x1, y1, x2, y2), class})
}

// axis maps the values from low to high onto a line.
type axis struct {
	low, high   float64
	logarithmic bool
	ticks       []tick
}

type tick struct {
	value float64
	text  string
}

// place puts a value between from and to, where low and high lie.
func (a axis) place(value, from, to float64) float64 {
	value = min(max(value, a.low), a.high)
	if a.logarithmic {
		return from + (to-from)*math.Log(value/a.low)/math.Log(a.high/a.low)
	}
	return from + (to-from)*(value-a.low)/(a.high-a.low)
}

// roundStep returns the least of 1, 2, 5, 10, 20 and so on that is at least least.
func roundStep(least float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(least)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*unit >= least {
			return multiple * unit
		}
	}
	return 10 * unit
}

func steppedAxis(low, high, step float64, show func(float64) string) axis {
	a := axis{low: low, high: high}
	const mostTicks = 20
	for i := range mostTicks {
		if value := (math.Ceil(low/step) + float64(i)) * step; value <= high {
			a.ticks = append(a.ticks, tick{value, show(value)})
		}
	}
	return a
}

// linearAxis runs from zero to a round number at or above high.
func linearAxis(high float64, show func(float64) string) axis {
	high = max(high, 1)
	step := roundStep(high / 4)
	return steppedAxis(0, math.Ceil(high/step)*step, step, show)
}

// latencyAxis is logarithmic, in milliseconds, and has round ends.
func latencyAxis(low, high float64) axis {
	low = max(low, 0.001)
	a := axis{low: roundStep(low / 2.5), high: roundStep(max(high, 1.01*low)), logarithmic: true}
	for ms := a.low; ms <= a.high && !math.IsInf(ms, 0); ms = roundStep(1.5 * ms) {
		if power := math.Log10(ms); a.high/a.low <= 250 || math.Abs(power-math.Round(power)) < 0.01 {
			a.ticks = append(a.ticks, tick{ms, span(ms / 1000)})
		}
	}
	return a
}

// timeAxis is in seconds, with ticks where a clock has them.
func timeAxis(high float64) axis {
	const day = 86400
	high = max(high, 1)
	for _, step := range []float64{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200} {
		if high/step <= 10 {
			return steppedAxis(0, high, step, span)
		}
	}
	return steppedAxis(0, high, day*roundStep(max(high/day/10, 1)), span)
}
