package result

import (
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
)

// Summary is a histogram's landmarks, in milliseconds.
type Summary struct {
	Count uint64  `json:"count"`
	P50   float64 `json:"p50_ms"`
	P90   float64 `json:"p90_ms"`
	P99   float64 `json:"p99_ms"`
	P999  float64 `json:"p999_ms"`
	Max   float64 `json:"max_ms"`
	// Clamped values were too long to record and count as an hour.
	Clamped uint64 `json:"clamped,omitempty"`
}

// CallLatency is one kind of call, counted from its intended start.
type CallLatency struct {
	Summary
	// Service counts from the real start.
	Service  Summary           `json:"service"`
	Outcomes map[string]uint64 `json:"outcomes"`
	// Curve samples the distribution ever more finely toward its tail.
	Curve []CurvePoint `json:"curve"`
}

// CurvePoint is one point of a percentile curve.
type CurvePoint struct {
	Percentile float64 `json:"percentile"`
	Millis     float64 `json:"ms"`
}

var curvePercents = []float64{1, 25, 50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.99, 99.999}

// Millis converts a duration to the unit that results use for latency.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Rounded keeps a number of significant figures.
func Rounded(value float64, figures int) float64 {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', figures, 64), 64)
	return short
}

// Summarize reads a histogram's landmarks.
func Summarize(h latency.Histogram) Summary {
	at := h.Percentiles(50, 90, 99, 99.9, 100)
	return Summary{h.Count(), Millis(at[0]), Millis(at[1]), Millis(at[2]), Millis(at[3]), Millis(at[4]), h.Clamped}
}

// SummarizeCalls summarises each kind of call that was made.
func SummarizeCalls(tally *latency.Tally) map[string]CallLatency {
	byOp := map[string]CallLatency{}
	for op, calls := range tally.Calls {
		summary := CallLatency{Summary: Summarize(calls.Response), Service: Summarize(calls.Service), Outcomes: map[string]uint64{}}
		if summary.Count == 0 {
			continue
		}
		for outcome, count := range calls.Outcomes {
			if count > 0 {
				summary.Outcomes[fabric.Outcome(outcome).String()] = count
			}
		}
		for i, value := range calls.Response.Percentiles(curvePercents...) {
			summary.Curve = append(summary.Curve, CurvePoint{curvePercents[i], Millis(value)})
		}
		byOp[fabric.Op(op).String()] = summary
	}
	return byOp
}
