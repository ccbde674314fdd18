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
	// With no failure, a crossing is foretold only from a step that used this much of the threshold.
	nearlyFailed = 0.7
	// A short trial sees too few of the rare bursts that make up a long run's tail. So it reads like a
	// load that is lighter by about this many seconds' worth at p90, and four times as many at p99.
	lighterBy = 0.09
	// A crossing is sought this far beyond the loads tried, at so many loads.
	crossingReach, crossingsTried = 0.15, 160
)

// A measure is taken to have a floor, as a share of its threshold, and a part above that which
// grows as some power of the load. A trial of ten seconds scatters as if its load were off by some share.
var (
	floors   = floats.Span(make([]float64, 20), 0, 0.95)
	powers   = []float64{3, 4.5, 7, 10, 15, 22, 33}
	scatters = []float64{0.015, 0.022, 0.033, 0.05, 0.075, 0.11}
)

// readings are how much of a threshold each step used. Loads and shares are logarithms.
type readings struct {
	loads, shares, seconds []float64
	// worth is the steps' samples, of which each is worth less for a rarer tail.
	worth float64
	// clear are the loads that used too little of the threshold to be read. They only bound the curve.
	clear []float64
}

// estimateByCrossing finds where a measure of latency or errors crosses its threshold. Such a measure
// varies so much between short trials that their passes and failures alone would place that only roughly.
// So few trials cannot settle its curve either, so each curve counts by how well it explains them.
func (p *plan) estimateByCrossing(steps []step) estimate {
	var r readings
	var leeway float64
	tried := map[float64]bool{}
	for _, s := range steps {
		if used := p.thresholdUse(&s); isNear(&s, used.share) {
			last := s.trial.Result.Timeline[len(s.trial.Result.Timeline)-1]
			lighter := lighterBy * used.nines * used.nines / s.trial.Scenario.Duration.Of(s.lease()).Seconds()
			r.loads, r.shares, r.seconds = append(r.loads, math.Log(s.Load)-lighter), append(r.shares, math.Log(used.share)), append(r.seconds, last.At+last.Seconds)
			r.worth += float64(used.samples) / ((1 + used.nines) * (1 + used.nines))
			tried[s.Load], leeway = true, max(leeway, lighter)
		} else if _, undecided := first(p.ownThresholds(s), result.Inconclusive); s.Outcome == result.StepHeld && !undecided {
			r.clear = append(r.clear, math.Log(s.Load))
		}
	}
	if len(tried) < 2 || slices.Max(r.shares) < math.Log(nearlyFailed) || stat.Covariance(r.loads, r.shares, r.seconds) <= 0 {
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
	if slices.Max(r.shares) < 0 && weights[len(weights)-1] > 0.5 {
		// The curve may as well be flat, and a search that went by it would only creep.
		return estimate{}
	}
	// The weights trail off far above the readings, where an answer never is. So the spread is that of their lower side.
	crossing := stat.Quantile(0.5, stat.LinInterp, crossings, weights)
	spread := crossing - stat.Quantile(0.16, stat.LinInterp, crossings, weights)
	return estimate{load: math.Exp(crossing), spread: spread, leeway: leeway, basis: "what the thresholds measure"}
}

// isNear reports whether a step that used that share of a threshold tells where it is crossed. One that failed for another cause does not.
func isNear(s *step, share float64) bool {
	return s.Outcome == result.StepHeld && share > 1.0/nearFactor || s.Outcome == result.StepThreshold && share >= 1 && share < farFactor
}

// logLikelihood says how well the curves through a crossing explain the readings.
func (r readings) logLikelihood(crossing float64) float64 {
	var each []float64
	// A few readings may agree by luck, but the samples of ten seconds can be only so exact.
	leastScatter := 1 / math.Sqrt(10*r.worth/floats.Sum(r.seconds))
	for _, floor := range floors {
		for _, power := range powers {
			// curve returns the share at a load, and how much a trial of ten seconds scatters there. Even where it is flat, one does.
			curve := func(load float64) (share, width float64) {
				rising := (1 - floor) * math.Exp(power*(load-crossing))
				return math.Log(floor + rising), math.Hypot(power*rising/(floor+rising), 1)
			}
			var squares, widths float64
			for _, load := range r.clear {
				share, width := curve(load)
				miss := max(share+math.Log(nearFactor), 0) / width
				squares += miss * miss
			}
			for i, seconds := range r.seconds {
				share, width := curve(r.loads[i])
				width *= math.Sqrt(10 / seconds)
				miss := (r.shares[i] - share) / width
				squares, widths = squares+miss*miss, widths+math.Log(width)
			}
			for _, scatter := range scatters {
				scatter = max(scatter, leastScatter)
				each = append(each, -squares/(2*scatter*scatter)-widths-float64(len(r.loads))*math.Log(scatter))
			}
		}
	}
	return floats.LogSumExp(each)
}

// use is the share of a threshold that a step used.
type use struct {
	share float64
	// nines says how rare the slow or failed calls must be: 1 for p90, and 2 for p99 or 1% of errors.
	nines   float64
	samples uint64
}

// thresholdUse is the most that a step used of any threshold on a percentile or the
// error rate of the whole trial.
func (p *plan) thresholdUse(s *step) (most use) {
	for i, threshold := range p.ownThresholds(*s) {
		given := s.trial.Scenario.Thresholds[i]
		rule, _ := given.Parse()
		var used use
		var percent float64
		if isFinal(given) {
			continue
		} else if observed, err := time.ParseDuration(threshold.Observed); err == nil && rule.Measure.Timed() {
			used = use{float64(observed) / float64(rule.Time.Of(s.lease())), -math.Log10(1 - rule.Percent/100), threshold.Samples}
		} else if _, err := fmt.Sscanf(threshold.Observed, "%f%%", &percent); err == nil && rule.Measure == scenario.MeasureErrorRate {
			used = use{percent / 100 / rule.Limit, -math.Log10(rule.Limit), threshold.Samples}
		}
		if used.share > most.share {
			most = used
		}
	}
	return most
}
