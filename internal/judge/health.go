package judge

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
)

// health decides whether the load was really there: it finds outages, and
// counts the windows in which too few calls were answered to test anything.
type health struct {
	// Window is long enough for even a slow load to make a call.
	Window time.Duration
	// Paced says that the creates asked for can be counted on.
	Paced bool
	// Excused lists the recent stretches under a fault.
	Excused []stretch
	Current window
	// Good, Thin and Faulted count seconds; those in a gap count as Faulted.
	Good, Thin, Faulted uint64
	// Turned counts the thin seconds that were so because of 401s and 429s.
	Turned uint64
	// Outage is the stretch without an answer that is still going on.
	Outage *stretch
}

type stretch struct{ From, To time.Duration }

type window struct {
	Seconds, Answered, Errors, Turned, Creates uint64
	Asked                                      float64
	Faulted, InGap                             bool
}

const (
	// A run cannot pass with more thin time than this share, or this long.
	maxThinShare = 1.0 / 3
	maxThin      = 30 * time.Minute
	// minGoodShare is the part of the run that must be neither thin nor faulted.
	minGoodShare = 0.2
	// maxTurnedShare is the part of a window's calls that may meet a 401 or 429.
	maxTurnedShare = 0.1
	// fewestAsked is how many creates a window needs for its rate to mean much.
	fewestAsked = 10
)

// excuse marks a stretch as under a fault, or gives the latest one its end.
func (h *health) excuse(from, to time.Duration) {
	if last := len(h.Excused) - 1; last >= 0 && h.Excused[last].To == fabric.Unbounded {
		h.Excused[last].To = to
		return
	}
	h.Excused = append(h.Excused, stretch{from, to})
}

func (h *health) underFault(second time.Duration) bool {
	for len(h.Excused) > 0 && h.Excused[0].To < second {
		h.Excused = h.Excused[1:]
	}
	return len(h.Excused) > 0 && h.Excused[0].From < second+time.Second
}

// observe takes the next second, and returns an outage that has just ended.
func (h *health) observe(second *latency.Second, inGap bool) *stretch {
	faulted := h.underFault(second.At)
	w := &h.Current
	w.Seconds++
	w.Answered += second.Answered()
	w.Errors += second.Errors()
	w.Turned += second.Unauthorized + second.Throttled
	w.Creates += second.Calls[fabric.OpCreate].Outcomes[fabric.OK]
	w.Asked += second.Rate
	w.Faulted, w.InGap = w.Faulted || faulted, w.InGap || inGap
	if time.Duration(w.Seconds)*time.Second >= h.Window {
		h.closeWindow()
	}

	var ended *stretch
	switch {
	case faulted:
		h.Outage = nil
	case second.Answered() > 0:
		ended, h.Outage = h.Outage, nil
	case second.Errors() > 0:
		if h.Outage == nil {
			h.Outage = &stretch{From: max(second.At-longestService(second), 0)}
		}
		h.Outage.To = second.At + time.Second
	}
	return ended
}

// longestService dates an outage from when the calls that timed out were sent.
func longestService(second *latency.Second) time.Duration {
	var longest time.Duration
	for _, calls := range second.Calls {
		longest = max(longest, calls.Service.Percentile(100))
	}
	return longest.Truncate(time.Second)
}

func (h *health) closeWindow() {
	w := h.Current
	h.Current = window{}
	turned := float64(w.Turned) > maxTurnedShare*float64(w.Answered+w.Errors)
	starved := h.Paced && w.Asked >= fewestAsked && float64(w.Creates) < w.Asked/2
	switch {
	case w.InGap:
		// However well its calls went, the checker can decide little of them.
		h.Faulted += w.Seconds
	case w.Answered > w.Errors && !turned && !starved:
		h.Good += w.Seconds
	case w.Faulted:
		h.Faulted += w.Seconds
	default:
		h.Thin += w.Seconds
		if turned {
			h.Turned += w.Seconds
		}
	}
}

// doubt says why the load was too thin for a pass, or is empty.
func (h health) doubt() string {
	if h.Good+h.Thin+h.Faulted == 0 {
		h.closeWindow()
	}
	total := h.Good + h.Thin + h.Faulted
	switch {
	case float64(h.Thin) > maxThinShare*float64(h.Good+h.Thin) || time.Duration(h.Thin)*time.Second > maxThin:
		if h.Turned > h.Thin/2 {
			return fmt.Sprintf("for %d of %d seconds the target turned calls away as unauthorized or throttled: fix the credentials or the quota", h.Turned, total)
		}
		return fmt.Sprintf("%d of %d seconds carried too little load (most calls failed, or under half the tasks asked for were created): lower the rate or the agents, or look at the errors", h.Thin, total)
	case float64(h.Good) < minGoodShare*float64(total):
		return fmt.Sprintf("only %d of %d seconds carried a working load outside faults and gaps: run longer, or leave more time between the faults", h.Good, total)
	}
	return ""
}
