package capacity

import (
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

const (
	// A measure tells where it crosses its threshold from nearFactor times under it to farFactor times over.
	nearFactor, farFactor = 3, 9
	// A short trial sees too few of the rare bursts that make up a long run's tail. So it reads
	// like a load that is lighter by about this many seconds' worth.
	lighterBy = 0.4
	// A crossing is sought this far beyond the loads tried, at so many loads.
	crossingReach, crossingsTried = 0.15, 160
)

// A measure is taken to have a floor, as a share of its threshold, and a part above that which
// grows as some power of the load. A trial of ten seconds scatters as if its load were off by some share.
var (
	floors   = []float64{0, 0.3, 0.5, 0.65, 0.8}
	powers   = []float64{3, 4.5, 7, 10, 15, 22, 33}
	scatters = []float64{0.015, 0.022, 0.033, 0.05, 0.075, 0.11}
)

// readings are how much of a threshold each step used. Loads and shares are logarithms.
type readings struct{ loads, shares, seconds []float64 }

// estimateByCrossing finds where a measure of latency or errors crosses its threshold. Such a measure
// varies so much between short trials that their passes and failures alone would place that only roughly.
// So few trials cannot settle its curve either, so each curve counts by how well it explains them.
func (p *plan) estimateByCrossing(steps []step) estimate {
	var r readings
	for _, s := range steps {
		if share := p.thresholdShare(&s); isNear(&s, share) {
			last := s.trial.Result.Timeline[len(s.trial.Result.Timeline)-1]
			r.loads, r.shares, r.seconds = append(r.loads, math.Log(s.Load)), append(r.shares, math.Log(share)), append(r.seconds, last.At+last.Seconds)
		}
	}
	if len(r.loads) == 0 || slices.Max(r.shares) < 0 || slices.Min(r.loads) == slices.Max(r.loads) || stat.Covariance(r.loads, r.shares, r.seconds) <= 0 {
		return estimate{}
	}
	crossings := floats.Span(make([]float64, crossingsTried), slices.Min(r.loads)-crossingReach, slices.Max(r.loads)+crossingReach)
	weights := make([]float64, len(crossings))
	for i, crossing := range crossings {
		weights[i] = r.logLikelihood(crossing)
	}
	best := floats.Max(weights)
	for i := range weights {
		weights[i] = math.Exp(weights[i] - best)
	}
	// The weights trail off far above the readings, where an answer never is. So the spread is that of their lower side.
	crossing := stat.Quantile(0.5, stat.LinInterp, crossings, weights)
	spread := crossing - stat.Quantile(0.16, stat.LinInterp, crossings, weights)
	return estimate{load: math.Exp(crossing), spread: spread, basis: "what the thresholds measure"}
}

// isNear reports whether a step that used that share of a threshold tells where it is crossed. One that failed for another cause does not.
func isNear(s *step, share float64) bool {
	return s.Outcome == result.StepHeld && share > 1.0/nearFactor || s.Outcome == result.StepThreshold && share >= 1 && share < farFactor
}

// logLikelihood says how well the curves through a crossing explain the readings.
func (r readings) logLikelihood(crossing float64) float64 {
	var each []float64
	for _, floor := range floors {
		for _, power := range powers {
			var squares, widths float64
			for i, seconds := range r.seconds {
				rising := (1 - floor) * math.Exp(power*(r.loads[i]-lighterBy/seconds-crossing))
				// Even where the curve is flat, a reading scatters.
				width := math.Hypot(power*rising/(floor+rising), 1) * math.Sqrt(10/seconds)
				miss := (r.shares[i] - math.Log(floor+rising)) / width
				squares, widths = squares+miss*miss, widths+math.Log(width)
			}
			for _, scatter := range scatters {
				each = append(each, -squares/(2*scatter*scatter)-widths-float64(len(r.loads))*math.Log(scatter))
			}
		}
	}
	return floats.LogSumExp(each)
}

// thresholdShare is the most that a step used of any threshold on a percentile or the
// error rate of the whole trial.
func (p *plan) thresholdShare(s *step) (share float64) {
	for i, threshold := range p.ownThresholds(*s) {
		given := s.trial.Scenario.Thresholds[i]
		rule, _ := given.Parse()
		var percent float64
		if isFinal(given) {
			continue
		} else if observed, err := time.ParseDuration(threshold.Observed); err == nil && rule.Measure.Timed() {
			share = max(share, float64(observed)/float64(rule.Time.Of(s.lease())))
		} else if _, err := fmt.Sscanf(threshold.Observed, "%f%%", &percent); err == nil && rule.Measure == scenario.MeasureErrorRate {
			share = max(share, percent/100/rule.Limit)
		}
	}
	return share
}
