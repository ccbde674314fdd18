package compare

import (
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/result"
)

// The fewest calls, in every run, on which a percentile is compared.
const (
	fewestForMedian = 50
	fewestForTail   = 1000
)

// leastErrorRate is the smallest change in the error rate that counts.
const leastErrorRate = 0.001

// Unit is what a measure counts.
type Unit uint8

// The units. More is better only of PerSecond.
const (
	Millis Unit = iota
	PerSecond
	Share
)

// Difference is one measure in the baselines, as their mean, and in the candidate.
type Difference struct {
	Name                string
	Unit                Unit
	Baseline, Candidate float64
	// Noise is how far apart the two could be by chance.
	Noise   float64
	Finding Finding
}

type measure struct {
	name string
	unit Unit
	// least is the smallest change that counts, whatever its share.
	least float64
	// read returns false if a run has too little to go on.
	read func(*result.Result) (float64, bool)
	// noise is how far apart two runs could be by chance, going by them alone.
	noise func(baseline, candidate *result.Result) float64
}

func measures(options Options) []measure {
	all := []measure{
		{"tasks completed", PerSecond, 0, ofLoad(func(l *result.Load) float64 { return l.CompletedPerSecond }), throughputNoise},
		{"error rate", Share, leastErrorRate, ofLoad(func(l *result.Load) float64 { return l.ErrorRate }), errorNoise},
	}
	least := result.Millis(options.MinLatency)
	for op := range fabric.Ops() {
		call := op.String()
		all = append(all, measure{
			call + " p50", Millis, least,
			func(r *result.Result) (float64, bool) {
				return r.Latency[call].P50, r.Latency[call].Count >= fewestForMedian
			},
			func(a, b *result.Result) float64 { return medianNoise(a, b, call) },
		}, measure{
			call + " p99", Millis, least,
			func(r *result.Result) (float64, bool) {
				return r.Latency[call].P99, r.Latency[call].Count >= fewestForTail
			},
			func(a, b *result.Result) float64 { return tailNoise(a, b, call) },
		})
	}
	return all
}

func ofLoad(read func(*result.Load) float64) func(*result.Result) (float64, bool) {
	return func(r *result.Result) (float64, bool) {
		if r.Load == nil || r.Load.Seconds == 0 {
			return 0, false
		}
		return read(r.Load), true
	}
}

func differences(baselines []Folder, candidate Folder, options Options) []Difference {
	var found []Difference
	for _, m := range measures(options) {
		if d, known := m.difference(baselines, candidate); known {
			d.Finding = d.judge(max(m.least, options.MinEffect*d.Baseline))
			found = append(found, d)
		}
	}
	return found
}

func (m measure) difference(baselines []Folder, candidate Folder) (Difference, bool) {
	now, known := m.read(candidate.Result)
	if !known {
		return Difference{}, false
	}
	var values, noises []float64
	for _, baseline := range baselines {
		value, known := m.read(baseline.Result)
		if !known {
			return Difference{}, false
		}
		values, noises = append(values, value), append(noises, m.noise(baseline.Result, candidate.Result))
	}
	noise := max(stat.Mean(noises, nil), deviations*spread(values))
	return Difference{Name: m.name, Unit: m.unit, Baseline: stat.Mean(values, nil), Candidate: now, Noise: noise}, true
}

func (d Difference) judge(least float64) Finding {
	change := math.Abs(d.Candidate - d.Baseline)
	switch {
	case change == 0 || change < least:
		return Same
	case change <= d.Noise:
		return Noise
	case d.Candidate > d.Baseline == (d.Unit == PerSecond):
		return Better
	}
	return Worse
}
