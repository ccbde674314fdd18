package timeline

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/sys/versioned"
)

const storedFormat = 2

// storedTimeline is the timeline's part of a checkpoint. Format 1 was gob of the
// same shape, so the fields' names in Go must stay as well as their names in JSON.
type storedTimeline struct {
	Format    int             `json:"format"`
	Width     int             `json:"width_s"`
	Stretches []storedStretch `json:"stretches"`
}

type storedStretch struct {
	At          time.Duration        `json:"at_ns"`
	Seconds     int                  `json:"seconds"`
	Phase       string               `json:"phase,omitempty"`
	Asked       storedLoad           `json:"asked"`
	Varied      bool                 `json:"varied,omitempty"`
	Calls       uint64               `json:"calls"`
	Completed   uint64               `json:"completed"`
	Errors      uint64               `json:"errors,omitempty"`
	Latency     latency.StoredSketch `json:"latency"`
	BacklogSum  float64              `json:"backlog_sum"`
	HeldSum     float64              `json:"held_sum"`
	MemoryFloor uint64               `json:"memory_floor,omitempty"`
	MemoryPeak  uint64               `json:"memory_peak,omitempty"`
}

type storedLoad struct {
	Agents int     `json:"agents"`
	Rate   float64 `json:"rate"`
}

// MarshalBinary returns the whole timeline, as JSON.
func (t *Timeline) MarshalBinary() ([]byte, error) {
	saved := storedTimeline{Format: storedFormat, Width: t.width}
	for _, s := range t.stretches {
		saved.Stretches = append(saved.Stretches, storedStretch{
			s.At, s.Seconds, s.Phase, storedLoad(s.Asked), s.Varied, s.Calls, s.Completed, s.Errors,
			s.Latency.Stored(), s.BacklogSum, s.HeldSum, s.MemoryFloor, s.MemoryPeak,
		})
	}
	return versioned.Encode(saved, nil)
}

// UnmarshalBinary replaces the timeline with a saved one.
func (t *Timeline) UnmarshalBinary(data []byte) (err error) {
	var saved storedTimeline
	if versioned.IsGob(data) {
		err = versioned.DecodeGob(data, &saved)
	} else {
		_, err = versioned.Decode(data, storedFormat, &saved)
	}
	if err != nil {
		return fmt.Errorf("saved timeline: %w", err)
	}
	t.width, t.stretches = saved.Width, nil
	for _, s := range saved.Stretches {
		t.stretches = append(t.stretches, stretch{
			s.At, s.Seconds, s.Phase, load(s.Asked), s.Varied, s.Calls, s.Completed, s.Errors,
			s.Latency.Sketch(), s.BacklogSum, s.HeldSum, s.MemoryFloor, s.MemoryPeak,
		})
	}
	return nil
}
