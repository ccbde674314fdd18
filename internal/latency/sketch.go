package latency

import (
	"math"
	"slices"
	"time"
)

const stepsPerDoubling = 16

// Sketch is a histogram of a few hundred bytes, for keeping hundreds of them.
// Sketches merge exactly, and their percentiles are within 4.5%. The zero value
// is empty.
type Sketch struct {
	// Counts[i] is for values from 2^((First+i)/16) microseconds.
	First  int
	Counts []uint64
	Max    time.Duration
}

// Add adds a histogram's values.
func (s *Sketch) Add(h Histogram) {
	for bucket, count := range h.All() {
		value := bucket.Highest()
		s.add(int(stepsPerDoubling*math.Log2(float64(max(value.Microseconds(), 1)))), count)
		s.Max = max(s.Max, value)
	}
}

// Merge adds another sketch's values.
func (s *Sketch) Merge(other Sketch) {
	for i, count := range other.Counts {
		s.add(other.First+i, count)
	}
	s.Max = max(s.Max, other.Max)
}

func (s *Sketch) add(step int, count uint64) {
	if len(s.Counts) == 0 {
		s.First = step
	}
	if step < s.First {
		s.Counts, s.First = slices.Concat(make([]uint64, s.First-step), s.Counts), step
	}
	if missing := step - s.First + 1 - len(s.Counts); missing > 0 {
		s.Counts = append(s.Counts, make([]uint64, missing)...)
	}
	s.Counts[step-s.First] += count
}

// Percentile estimates the value at or below which percent of the values lie.
func (s Sketch) Percentile(percent float64) time.Duration {
	var total uint64
	for _, count := range s.Counts {
		total += count
	}
	rank := max(uint64(math.Round(percent/100*float64(total))), 1)
	if rank >= total {
		return s.Max
	}
	step := 0
	for ; rank > s.Counts[step]; step++ {
		rank -= s.Counts[step]
	}
	within := (float64(rank) - 0.5) / float64(s.Counts[step])
	micros := math.Exp2((float64(s.First+step) + within) / stepsPerDoubling)
	return min(time.Duration(micros*float64(time.Microsecond)), s.Max)
}
