// Package gate holds a run's measurements against its thresholds. It does not
// know where the measurements come from, or what becomes of its findings.
package gate

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Gate judges thresholds in memory that does not grow with the run. It is not
// safe for concurrent use.
type Gate struct {
	watches []*watch
}

// New returns a gate that has seen nothing.
func New(thresholds []scenario.Threshold, lease time.Duration) (*Gate, error) {
	g := &Gate{}
	for _, threshold := range thresholds {
		w, err := newWatch(threshold, lease)
		if err != nil {
			return nil, err
		}
		g.watches = append(g.watches, w)
	}
	return g, nil
}

// Observe takes the next second under load.
func (g *Gate) Observe(second *latency.Second) {
	for _, w := range g.watches {
		w.observe(second)
	}
}

// ObserveHazards takes the hazards' current totals.
func (g *Gate) ObserveHazards(hazards []check.Hazard) {
	for _, w := range g.watches {
		if w.Measure != scenario.MeasureHazard {
			continue
		}
		w.Whole.Amount = 0
		for _, hazard := range hazards {
			if hazard.Name == w.Hazard {
				w.Whole.Amount = hazard.Count
			}
		}
	}
}

// ShouldStop reports whether a threshold that asks to stop the run has failed
// for good.
func (g *Gate) ShouldStop() bool {
	return slices.ContainsFunc(g.watches, func(w *watch) bool { return w.stop && w.lost() })
}

// Results judges each threshold as if the run ended now.
func (g *Gate) Results() []result.Threshold {
	var results []result.Threshold
	for _, w := range g.watches {
		results = append(results, w.result())
	}
	return results
}

const stateFormat = 1

type savedGate struct {
	Format   int
	Progress []progress
}

// MarshalBinary returns what the gate has seen.
func (g *Gate) MarshalBinary() ([]byte, error) {
	saved := savedGate{Format: stateFormat}
	for _, w := range g.watches {
		saved.Progress = append(saved.Progress, w.progress)
	}
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(saved)
	return data.Bytes(), err
}

// UnmarshalBinary restores a gate that [New] made from the same thresholds.
func (g *Gate) UnmarshalBinary(data []byte) error {
	var saved savedGate
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&saved); err != nil {
		return fmt.Errorf("saved thresholds: %w", err)
	}
	if saved.Format != stateFormat {
		return fmt.Errorf("saved thresholds have format %d, and this leasesoak reads %d", saved.Format, stateFormat)
	}
	if !slices.EqualFunc(g.watches, saved.Progress, func(w *watch, p progress) bool { return w.Name == p.Name }) {
		return errors.New("the thresholds have changed since the run began")
	}
	for i, w := range g.watches {
		w.progress = saved.Progress[i]
	}
	return nil
}
