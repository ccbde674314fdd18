// Package latency measures calls: HDR histograms, grouped by the second in
// which the calls ended, that merge exactly. It does not know what is good or bad.
package latency

import (
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"
)

const (
	highest = int64(time.Hour / time.Microsecond)
	// bucketBits is how many leading bits HdrHistogram keeps at three figures.
	bucketBits = 11
)

// Histogram is an HDR histogram of microseconds that stores only the buckets in
// use, so that one per cohort, call and second stays cheap to send and merge.
// The zero value is empty. It is not safe for concurrent use.
type Histogram struct {
	// Counts is keyed by each bucket's lowest value.
	Counts map[int64]uint64
	// Clamped counts the values above an hour, which are recorded as an hour.
	Clamped uint64
}

// Record adds one value.
func (h *Histogram) Record(value time.Duration) {
	micros := max(value.Microseconds(), 0)
	if micros > highest {
		micros = highest
		h.Clamped++
	}
	h.add(micros&^(bucketWidth(micros)-1), 1)
}

func bucketWidth(micros int64) int64 {
	return 1 << max(bits.Len64(uint64(micros))-bucketBits, 0)
}

func (h *Histogram) add(bucket int64, count uint64) {
	if h.Counts == nil {
		h.Counts = map[int64]uint64{}
	}
	h.Counts[bucket] += count
}

// Merge adds all of other's values.
func (h *Histogram) Merge(other Histogram) {
	for bucket, count := range other.Counts {
		h.add(bucket, count)
	}
	h.Clamped += other.Clamped
}

// Count returns the number of values.
func (h Histogram) Count() uint64 {
	var total uint64
	for _, count := range h.Counts {
		total += count
	}
	return total
}

// Percentile returns the value at or below which percent of the values lie.
func (h Histogram) Percentile(percent float64) time.Duration {
	return h.Percentiles(percent)[0]
}

// Percentiles is Percentile for several ascending percents at once.
func (h Histogram) Percentiles(percents ...float64) []time.Duration {
	values := make([]time.Duration, len(percents))
	total := float64(h.Count())
	var seen uint64
	next := 0
	for _, bucket := range slices.Sorted(maps.Keys(h.Counts)) {
		seen += h.Counts[bucket]
		for next < len(percents) && float64(seen) >= math.Round(percents[next]/100*total) {
			values[next] = time.Duration(bucket+bucketWidth(bucket)-1) * time.Microsecond
			next++
		}
	}
	return values
}
