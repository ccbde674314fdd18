// Package gate holds a run's measurements against its thresholds. It does not
// know where the measurements come from, or what becomes of its findings.
package gate

import (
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
