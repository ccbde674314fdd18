package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/internal/result"
)

const (
	// deviations is how many standard deviations chance is allowed.
	deviations = 3
	// parts is how many pieces a timeline is cut into.
	parts = 10
)

// spread is the standard deviation, or zero for a single value.
func spread(values []float64) float64 {
	if len(values) < 2 {
		return 0
	}
	return stat.StdDev(values, nil)
}

// usualSpread estimates the standard deviation from the quartiles, so it ignores
// a stall as a median does.
func usualSpread(values []float64) float64 {
	if len(values) < 2 {
		return 0
	}
	const quartilesApart = 1.349
	return (quantile(values, 0.75) - quantile(values, 0.25)) / quartilesApart
}

func quantile(values []float64, q float64) float64 {
	return stat.Quantile(q, stat.Empirical, slices.Sorted(slices.Values(values)), nil)
}

func median(values []float64) float64 { return quantile(values, 0.5) }
func mean(values []float64) float64   { return stat.Mean(values, nil) }

// levels cuts a timeline into n pieces and gives each one value.
func levels(r *result.Result, n int, read func(result.Point) float64, level func([]float64) float64) []float64 {
	var all []float64
	for i := range n {
		var piece []float64
		for _, p := range r.Timeline[i*len(r.Timeline)/n : (i+1)*len(r.Timeline)/n] {
			piece = append(piece, read(p))
		}
		all = append(all, level(piece))
	}
	return all
}

// paired combines two runs piece by piece, which cancels the phases that they share.
func paired(a, b *result.Result, read func(result.Point) float64, level func([]float64) float64, combine func(a, b float64) float64) []float64 {
	n := min(parts, len(a.Timeline), len(b.Timeline))
	combined, others := levels(a, n, read, level), levels(b, n, read, level)
	for i := range combined {
		combined[i] = combine(combined[i], others[i])
	}
	return combined
}

// meanNoise is how far the mean difference between two runs could be off.
func meanNoise(a, b *result.Result, read func(result.Point) float64) float64 {
	gaps := paired(a, b, read, mean, func(a, b float64) float64 { return b - a })
	return deviations * spread(gaps) / math.Sqrt(float64(max(len(gaps), 1)))
}

func throughputNoise(a, b *result.Result) float64 {
	counting := deviations * math.Sqrt(a.Load.CompletedPerSecond/a.Load.Seconds+b.Load.CompletedPerSecond/b.Load.Seconds)
	return max(counting, meanNoise(a, b, func(p result.Point) float64 { return p.CompletedPerSecond }))
}

func errorNoise(a, b *result.Result) float64 {
	variance := func(l *result.Load) float64 { return l.ErrorRate / max(l.CallsPerSecond*l.Seconds, 1) }
	share := func(p result.Point) float64 { return p.ErrorsPerSecond / max(p.CallsPerSecond, 1) }
	return max(deviations*math.Sqrt(variance(a.Load)+variance(b.Load)), meanNoise(a, b, share))
}

// medianNoise allows a whole run the range of its pieces, two standard deviations,
// and not just the error of their mean: what slows a machine for a tenth of a run
// can slow it for a whole one.
func medianNoise(a, b *result.Result, call string) float64 {
	before, now := a.Latency[call], b.Latency[call]
	// For a bell curve, p90 − p50 over √n is about the standard error of the median.
	sampling := math.Hypot((before.P90-before.P50)/math.Sqrt(float64(before.Count)), (now.P90-now.P50)/math.Sqrt(float64(now.Count)))
	const shortest = 0.001
	ratios := paired(a, b, func(p result.Point) float64 { return max(p.P50, shortest) }, median, func(a, b float64) float64 { return math.Log(b / a) })
	drift := before.P50 * math.Expm1(2*usualSpread(ratios))
	return max(deviations*sampling, drift) + lagChange(a, b, func(s result.Summary) float64 { return s.P50 })
}

// tailNoise is how far the bad moments of either run lie above its usual ones,
// since one stall in a hundredth of a run is enough to set its p99.
func tailNoise(a, b *result.Result, call string) float64 {
	widest := 1.0
	for _, r := range []*result.Result{a, b} {
		var tails []float64
		for _, p := range r.Timeline {
			if p.P99 > 0 {
				tails = append(tails, p.P99)
			}
		}
		if len(tails) > 0 {
			widest = max(widest, quantile(tails, 0.99)/quantile(tails, 0.25))
		}
	}
	return a.Latency[call].P99*(widest-1) + lagChange(a, b, func(s result.Summary) float64 { return s.P99 })
}

// lagChange is the part of a change in latency that the generator caused.
func lagChange(a, b *result.Result, read func(result.Summary) float64) float64 {
	if a.Load == nil || b.Load == nil {
		return 0
	}
	return math.Abs(read(b.Load.StartLag) - read(a.Load.StartLag))
}
