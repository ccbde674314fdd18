package health

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Stored is a [Health] in the judge's checkpoint. Format 1 was gob of the same
// shape, so the fields' names in Go must stay as well as their names in JSON.
type Stored struct {
	Window  time.Duration   `json:"window_ns"`
	Paced   bool            `json:"paced"`
	Excused []storedStretch `json:"excused,omitempty"`
	Current storedWindow    `json:"current"`
	Good    uint64          `json:"good_s"`
	Thin    uint64          `json:"thin_s"`
	Faulted uint64          `json:"faulted_s"`
	Turned  uint64          `json:"turned_away_s"`
	Outage  *storedStretch  `json:"outage,omitempty"`
	Calls   storedCounts    `json:"calls,omitempty"`
}

type storedStretch struct {
	From time.Duration `json:"from_ns"`
	To   time.Duration `json:"to_ns"`
}

type storedWindow struct {
	Seconds  uint64       `json:"seconds"`
	Answered uint64       `json:"answered"`
	Errors   uint64       `json:"errors"`
	Turned   uint64       `json:"turned_away"`
	Creates  uint64       `json:"creates"`
	Asked    float64      `json:"creates_asked"`
	Faulted  bool         `json:"faulted"`
	InGap    bool         `json:"in_gap"`
	Calls    storedCounts `json:"calls,omitempty"`
}

type storedCounts map[fabric.Op]storedCall

type storedCall struct {
	Answered     uint64 `json:"answered"`
	Errors       uint64 `json:"errors"`
	FailingAlone uint64 `json:"failing_alone_s"`
}

// Stored returns the stored form.
func (h *Health) Stored() Stored {
	w := h.Current
	s := Stored{
		Window: h.Window, Paced: h.Paced, Good: h.Good, Thin: h.Thin, Faulted: h.Faulted, Turned: h.TurnedAway,
		Outage: (*storedStretch)(h.Outage), Calls: h.Calls.stored(),
		Current: storedWindow{w.Seconds, w.Answered, w.Errors, w.TurnedAway, w.Creates, w.Asked, w.Faulted, w.InGap, w.Calls.stored()},
	}
	for _, stretch := range h.Excused {
		s.Excused = append(s.Excused, storedStretch(stretch))
	}
	return s
}

// Health returns what was stored.
func (s Stored) Health() Health {
	w := s.Current
	h := Health{
		Window: s.Window, Paced: s.Paced, Good: s.Good, Thin: s.Thin, Faulted: s.Faulted, TurnedAway: s.Turned,
		Outage: (*Stretch)(s.Outage), Calls: s.Calls.counts(),
		Current: window{w.Seconds, w.Answered, w.Errors, w.Turned, w.Creates, w.Asked, w.Faulted, w.InGap, w.Calls.counts()},
	}
	for _, stretch := range s.Excused {
		h.Excused = append(h.Excused, Stretch(stretch))
	}
	return h
}

func (c callCounts) stored() storedCounts {
	stored := storedCounts{}
	for op, calls := range c {
		if calls != (callHealth{}) {
			stored[op] = storedCall(calls)
		}
	}
	return stored
}

func (s storedCounts) counts() callCounts {
	counts := callCounts{}
	for op, calls := range s {
		counts[op] = callHealth(calls)
	}
	return counts
}
