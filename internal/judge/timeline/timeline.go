// Package timeline keeps a run's course over time: a bounded series of points,
// the trends in it, and the HdrHistogram log. It does not know how they are drawn.
package timeline

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
)

// mostPoints is even, so that stretches merge in pairs.
const mostPoints = 800

// Timeline is a run's course. When it is full, neighbouring stretches merge. It
// is not safe for concurrent use.
type Timeline struct {
	// width is the seconds in every stretch but the last.
	width     int
	stretches []stretch
}

// stretch is the sum of some seconds that follow each other.
type stretch struct {
	At      time.Duration
	Seconds int
	Phase   string
	// Asked is the load of the first second, and Varied says that it changed.
	Asked  load
	Varied bool

	Calls, Completed, Errors uint64
	Latency                  latency.Sketch
	BacklogSum, HeldSum      float64
	// The target's memory at its lowest and highest; zero if it was never read.
	MemoryFloor, MemoryPeak uint64
}

type load struct {
	Agents int
	Rate   float64
}

// New returns an empty timeline.
func New() *Timeline { return &Timeline{width: 1} }

// Observe takes the next second under load.
func (t *Timeline) Observe(second *latency.Second) {
	next := stretch{
		At: second.At, Seconds: 1, Phase: second.Phase, Asked: load{second.Agents, second.Rate},
		Calls: second.Answered() + second.Errors(), Errors: second.Errors(),
		Completed:  second.Calls[fabric.OpComplete].Outcomes[fabric.OK],
		BacklogSum: float64(second.Backlog), HeldSum: float64(second.Held),
		MemoryFloor: second.TargetMemory, MemoryPeak: second.TargetMemory,
	}
	for op := range second.Calls {
		next.Latency.Add(second.Calls[op].Response)
	}
	if last := len(t.stretches) - 1; last >= 0 && t.stretches[last].Seconds < t.width {
		t.stretches[last].extend(next)
		return
	}
	if len(t.stretches) == mostPoints {
		t.coarsen()
	}
	t.stretches = append(t.stretches, next)
}

func (t *Timeline) coarsen() {
	for i := range mostPoints / 2 {
		t.stretches[i] = t.stretches[2*i]
		t.stretches[i].extend(t.stretches[2*i+1])
	}
	t.stretches, t.width = t.stretches[:mostPoints/2], 2*t.width
}

func (s *stretch) extend(next stretch) {
	s.Seconds += next.Seconds
	s.Varied = s.Varied || next.Varied || s.Asked != next.Asked
	s.Calls += next.Calls
	s.Completed += next.Completed
	s.Errors += next.Errors
	s.Latency.Merge(next.Latency)
	s.BacklogSum += next.BacklogSum
	s.HeldSum += next.HeldSum
	s.MemoryPeak = max(s.MemoryPeak, next.MemoryPeak)
	if s.MemoryFloor == 0 || next.MemoryFloor != 0 && next.MemoryFloor < s.MemoryFloor {
		s.MemoryFloor = next.MemoryFloor
	}
}

// Points returns at most 800 points. Their percentiles are over all kinds of call.
func (t *Timeline) Points() []result.Point {
	points := make([]result.Point, len(t.stretches))
	for i, s := range t.stretches {
		seconds := float64(s.Seconds)
		points[i] = result.Point{
			At: s.At.Seconds(), Seconds: seconds, Phase: s.Phase,
			CallsPerSecond:     float64(s.Calls) / seconds,
			CompletedPerSecond: float64(s.Completed) / seconds,
			ErrorsPerSecond:    float64(s.Errors) / seconds,
			P50:                result.Millis(s.Latency.Percentile(50).Round(time.Microsecond)),
			P99:                result.Millis(s.Latency.Percentile(99).Round(time.Microsecond)),
			Max:                result.Millis(s.Latency.Max),
			Backlog:            s.BacklogSum / seconds,
			Held:               s.HeldSum / seconds,
			TargetMemory:       s.MemoryPeak,
		}
	}
	return points
}
