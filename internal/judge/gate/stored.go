package gate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/sys/versioned"
)

const storedFormat = 2

// storedGate is the gate's part of a checkpoint. Format 1 was gob of the same
// shape, so the fields' names in Go must stay as well as their names in JSON.
type storedGate struct {
	Format   int              `json:"format"`
	Progress []storedProgress `json:"thresholds"`
}

type storedProgress struct {
	Name    string                  `json:"rule"`
	Whole   storedStretch           `json:"whole"`
	Newest  storedStretch           `json:"newest,omitzero"`
	Exact   latency.StoredHistogram `json:"exact,omitzero"`
	Recent  []storedStretch         `json:"recent,omitempty"`
	Windows storedWindows           `json:"windows,omitzero"`
}

type storedWindows struct {
	Judged  uint64        `json:"judged"`
	Thin    uint64        `json:"thin"`
	Worst   storedStretch `json:"worst,omitzero"`
	Suspect storedStretch `json:"suspect,omitzero"`
}

type storedStretch struct {
	At      time.Duration        `json:"at_ns"`
	Seconds int                  `json:"seconds"`
	Samples uint64               `json:"samples"`
	Amount  uint64               `json:"amount"`
	Times   latency.StoredSketch `json:"times,omitzero"`
}

func (s stretch) stored() storedStretch {
	return storedStretch{s.At, s.Seconds, s.Samples, s.Amount, s.Times.Stored()}
}

func (s storedStretch) stretch() stretch {
	return stretch{s.At, s.Seconds, s.Samples, s.Amount, s.Times.Sketch()}
}

// MarshalBinary returns what the gate has seen, as JSON.
func (g *Gate) MarshalBinary() ([]byte, error) {
	saved := storedGate{Format: storedFormat}
	for _, w := range g.watches {
		p := storedProgress{
			Name: w.Name, Whole: w.Whole.stored(), Newest: w.Newest.stored(), Exact: w.Exact.Stored(),
			Windows: storedWindows{w.Windows.Judged, w.Windows.Thin, w.Windows.Worst.stored(), w.Windows.Suspect.stored()},
		}
		for _, step := range w.Recent {
			p.Recent = append(p.Recent, step.stored())
		}
		saved.Progress = append(saved.Progress, p)
	}
	return versioned.Encode(saved, nil)
}

// UnmarshalBinary restores a gate that [New] made from the same thresholds.
func (g *Gate) UnmarshalBinary(data []byte) (err error) {
	var saved storedGate
	if versioned.IsGob(data) {
		err = versioned.DecodeGob(data, &saved)
	} else {
		_, err = versioned.Decode(data, storedFormat, &saved)
	}
	if err != nil {
		return fmt.Errorf("saved thresholds: %w", err)
	}
	if !slices.EqualFunc(g.watches, saved.Progress, func(w *watch, p storedProgress) bool { return w.Name == p.Name }) {
		return errors.New("the thresholds have changed since the run began")
	}
	for i, p := range saved.Progress {
		w := g.watches[i]
		w.progress = progress{
			Name: p.Name, Whole: p.Whole.stretch(), Newest: p.Newest.stretch(), Exact: p.Exact.Histogram(),
			Windows: windows{p.Windows.Judged, p.Windows.Thin, p.Windows.Worst.stretch(), p.Windows.Suspect.stretch()},
		}
		for _, step := range p.Recent {
			w.Recent = append(w.Recent, step.stretch())
		}
	}
	return nil
}
