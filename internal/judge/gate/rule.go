package gate

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// The fewest samples that decide a rule: calls, or seconds for a rate.
const (
	fewestCalls   = 10
	fewestSeconds = 3
)

// rule measures and judges stretches of a run.
type rule struct {
	scenario.Rule
	timeLimit time.Duration
}

// stretch is one rule's measurements over some seconds. A percentile keeps its
// limit exactly when few enough calls are over it, so two counts decide every
// rule, and the sketch serves only to say what the percentile was.
type stretch struct {
	At      time.Duration
	Seconds int
	// Samples are calls, or seconds for a rate or backlog.
	Samples uint64
	// Amount is slow calls, errors, completed tasks, the peak backlog or hazards.
	Amount uint64
	Times  latency.Sketch
}

func (r rule) histograms(second *latency.Second) []latency.Histogram {
	var histograms []latency.Histogram
	switch r.Measure {
	case scenario.MeasureReclaim:
		histograms = append(histograms, second.Reclaim)
	case scenario.MeasurePickup:
		histograms = append(histograms, second.Pickup)
	case scenario.MeasureStartLag:
		histograms = append(histograms, second.StartLag)
	case scenario.MeasureLatency:
		for _, op := range r.Calls {
			histograms = append(histograms, second.Calls[op].Response)
		}
	case scenario.MeasureService:
		for _, op := range r.Calls {
			histograms = append(histograms, second.Calls[op].Service)
		}
	}
	return histograms
}

func (r rule) measure(second *latency.Second) stretch {
	s := stretch{At: second.At, Seconds: 1}
	switch r.Measure {
	case scenario.MeasureErrorRate:
		for _, op := range r.Calls {
			outcomes := second.Calls[op].Outcomes
			s.Amount += outcomes[fabric.Failed] + outcomes[fabric.Unknown]
			for _, count := range outcomes {
				s.Samples += count
			}
		}
	case scenario.MeasureRate:
		s.Samples, s.Amount = 1, second.Calls[fabric.OpComplete].Outcomes[fabric.OK]
	case scenario.MeasureBacklog:
		s.Samples, s.Amount = 1, uint64(max(second.Backlog, 0))
	case scenario.MeasureHazard:
		s.Samples = second.Answered()
	}
	for _, histogram := range r.histograms(second) {
		s.Times.Add(histogram)
		for bucket, count := range histogram.All() {
			value := bucket.Highest()
			s.Samples += count
			if value > r.timeLimit || value == r.timeLimit && !r.Inclusive {
				s.Amount += count
			}
		}
	}
	return s
}

// extend adds the stretch that follows.
func (r rule) extend(s *stretch, next stretch) {
	if s.Seconds == 0 {
		s.At = next.At
	}
	s.Seconds += next.Seconds
	s.Samples += next.Samples
	s.Times.Merge(next.Times)
	if r.Measure == scenario.MeasureBacklog {
		s.Amount = max(s.Amount, next.Amount)
	} else {
		s.Amount += next.Amount
	}
}

// needed is the fewest samples in which one bad one is not already too many.
func (r rule) needed() uint64 {
	var share float64
	switch {
	case r.Measure == scenario.MeasureRate || r.Measure == scenario.MeasureBacklog:
		return fewestSeconds
	case r.Irreversible():
		return fewestCalls
	case r.Measure.Timed():
		share = 1 - r.Percent/100
	default:
		share = r.Limit
	}
	return max(uint64(min(math.Round(1/share), 1e18)), fewestCalls)
}

// value is the measure over a stretch; a time is in nanoseconds, and approximate.
func (r rule) value(s stretch) float64 {
	switch {
	case r.Measure.Timed() && r.breaks(s):
		return float64(max(s.Times.Percentile(r.Percent), r.timeLimit))
	case r.Measure.Timed():
		return float64(min(s.Times.Percentile(r.Percent), r.timeLimit))
	case r.Measure == scenario.MeasureErrorRate || r.Measure == scenario.MeasureRate:
		return float64(s.Amount) / float64(max(s.Samples, 1))
	}
	return float64(s.Amount)
}

func (r rule) breaks(s stretch) bool {
	if r.Measure.Timed() {
		rank := max(uint64(math.Round(r.Percent/100*float64(s.Samples))), 1)
		return s.Amount > 0 && s.Samples-s.Amount < rank
	}
	value := r.value(s)
	// A limit such as 0.7% is not exact in binary, yet 7 in 1,000 is on it.
	if math.Abs(value-r.Limit) <= 1e-12*r.Limit {
		return !r.Inclusive
	}
	return value > r.Limit != (r.Measure == scenario.MeasureRate)
}

// worse reports whether a is a worse stretch than b.
func (r rule) worse(a, b stretch) bool {
	switch {
	case r.breaks(a) != r.breaks(b):
		return r.breaks(a)
	case r.Measure == scenario.MeasureRate:
		return r.value(a) < r.value(b)
	}
	return r.value(a) > r.value(b)
}

func (r rule) show(s stretch) string {
	value := r.value(s)
	switch {
	case r.Measure.Timed() && r.Percent < 100:
		return "about " + showTime(time.Duration(value), 2)
	case r.Measure.Timed():
		return showTime(time.Duration(value), 4)
	case r.Measure == scenario.MeasureErrorRate:
		return fmt.Sprintf("%s%%, %d of %d", figures(100*value, 3), s.Amount, s.Samples)
	case r.Measure == scenario.MeasureRate:
		return figures(value, 4) + "/s"
	case r.Measure == scenario.MeasureBacklog:
		return fmt.Sprintf("%d at its peak", s.Amount)
	}
	return fmt.Sprintf("%d seen", s.Amount)
}

func showTime(length time.Duration, digits int) string {
	if length >= time.Second {
		return figures(length.Seconds(), digits) + "s"
	}
	return figures(length.Seconds()*1000, digits) + "ms"
}

// figures rounds to significant figures, without an exponent.
func figures(value float64, digits int) string {
	return strconv.FormatFloat(result.Rounded(value, digits), 'f', -1, 64)
}
