package capacity

import (
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

const (
	// nearFactor is how far from its threshold a measure may be, either way, and still be on the line through it.
	nearFactor = 3
	// With fewer than trustedSteps, a line may fit well by luck.
	fewestSteps, trustedSteps = 3, 6
	// Brief trials see too few of the rare bursts that make up a long run's tail, so a line errs high by about this share.
	lineErrsHigh = 0.01
)

// estimateByLine fits a line through the steps that came near a threshold on latency or errors,
// and finds where it crosses. Such a measure varies so much from one short trial to the
// next that their passes and failures alone would place the limit only roughly.
func (p *plan) estimateByLine(steps []step) estimate {
	var loads, shares, seconds []float64
	for _, s := range steps {
		if s.Outcome != result.StepHeld && s.Outcome != result.StepThreshold {
			continue
		}
		// A step that failed some other threshold says nothing of this limit.
		if share := p.thresholdShare(&s); share > 1.0/nearFactor && share < nearFactor && (share >= 1 || s.Outcome == result.StepHeld) {
			last := s.trial.Result.Timeline[len(s.trial.Result.Timeline)-1]
			loads, shares, seconds = append(loads, math.Log(s.Load)), append(shares, math.Log(share)), append(seconds, last.At+last.Seconds)
		}
	}
	if len(loads) < fewestSteps || slices.Max(shares) < 0 {
		return estimate{}
	}
	start, slope := stat.LinearRegression(loads, shares, seconds, false)
	crossing, reach := -start/slope, math.Log(firstStride)
	if !(slope > 0) || crossing < slices.Min(loads)-reach || crossing > slices.Max(loads)+reach {
		return estimate{}
	}
	var total, misses, leverage float64
	centre := stat.Mean(loads, seconds)
	for i, load := range loads {
		miss := shares[i] - start - slope*load
		total, misses, leverage = total+seconds[i], misses+seconds[i]*miss*miss, leverage+seconds[i]*(load-centre)*(load-centre)
	}
	spread := math.Sqrt(misses/float64(len(loads)-2)*(1/total+(crossing-centre)*(crossing-centre)/leverage)) / slope
	if len(loads) < trustedSteps {
		spread = max(spread, p.precision/(2*sureErrors))
	}
	return estimate{load: math.Exp(crossing) * (1 - lineErrsHigh), spread: spread, basis: "what the thresholds measure"}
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
