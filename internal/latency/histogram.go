// Package latency measures calls: HDR histograms, grouped by the second in
// which the calls ended, that merge exactly. It does not know what is good or bad.
package latency

import (
	"iter"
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

// page is the counts of neighbouring buckets.
type page [32]uint64

// Histogram is an HDR histogram of microseconds that stores only the pages of buckets
// in use, so that one per cohort, call and second stays cheap to send and merge.
// The zero value is empty. It is not safe for concurrent use, and a copy is only for reading.
type Histogram struct {
	// pages[0] is page number first.
	pages []*page
	first int
	// Clamped counts the values above an hour, which are recorded as an hour.
	Clamped uint64
}

// Bucket numbers a range of values, as HdrHistogram does.
type Bucket int

func bucketOf(micros int64) Bucket {
	shift := max(bits.Len64(uint64(micros))-bucketBits, 0)
	return Bucket(shift<<(bucketBits-1) + int(micros>>shift))
}

// lowest returns the bucket's least value in microseconds.
func (b Bucket) lowest() int64 {
	shift := max(int(b)>>(bucketBits-1)-1, 0)
	return int64(int(b)-shift<<(bucketBits-1)) << shift
}

// Highest returns the bucket's greatest value.
func (b Bucket) Highest() time.Duration { return time.Duration((b+1).lowest()-1) * time.Microsecond }

// Record adds one value.
func (h *Histogram) Record(value time.Duration) {
	micros := max(value.Microseconds(), 0)
	if micros > highest {
		micros = highest
		h.Clamped++
	}
	h.Add(bucketOf(micros), 1)
}

// Add counts values in a bucket.
func (h *Histogram) Add(bucket Bucket, count uint64) {
	h.page(int(bucket) / len(page{}))[int(bucket)%len(page{})] += count
}

func (h *Histogram) page(number int) *page {
	if len(h.pages) == 0 {
		h.first = number
	}
	if number < h.first {
		h.pages, h.first = slices.Concat(make([]*page, h.first-number), h.pages), number
	}
	if missing := number - h.first + 1 - len(h.pages); missing > 0 {
		h.pages = append(h.pages, make([]*page, missing)...)
	}
	held := &h.pages[number-h.first]
	if *held == nil {
		*held = new(page)
	}
	return *held
}

// Merge adds all of other's values.
func (h *Histogram) Merge(other Histogram) {
	for i, theirs := range other.pages {
		if theirs != nil {
			mine := h.page(other.first + i)
			for place, count := range theirs {
				mine[place] += count
			}
		}
	}
	h.Clamped += other.Clamped
}

// All yields the buckets in use, in order, with their counts.
func (h Histogram) All() iter.Seq2[Bucket, uint64] {
	return func(yield func(Bucket, uint64) bool) {
		for i, counts := range h.pages {
			for place := 0; counts != nil && place < len(counts); place++ {
				if counts[place] > 0 && !yield(Bucket((h.first+i)*len(counts)+place), counts[place]) {
					return
				}
			}
		}
	}
}

// Count returns the number of values.
func (h Histogram) Count() uint64 {
	var total uint64
	for _, count := range h.All() {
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
	for bucket, count := range h.All() {
		seen += count
		for next < len(percents) && float64(seen) >= math.Round(percents[next]/100*total) {
			values[next] = bucket.Highest()
			next++
		}
	}
	return values
}
