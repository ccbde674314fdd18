package judge

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/merge"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
)

// merger puts the cohorts' records, and the judge's own events, into one order.
type merger struct {
	queue merge.Queue
	// released is the watermark up to which records have been passed on.
	released time.Duration
	open     *openEvent
	// skews are the clock events that are open beside it.
	skews []*openEvent
	// gapEnd is where the latest gap ends, and unresolved when the last call of
	// unknown outcome can take effect.
	gapEnd, unresolved time.Duration
	// superseded counts calls that arrived after a gap had stood in for them.
	superseded uint64
}

// openEvent is a fault or the settling, whose end is not yet known. It is recorded
// in slices, so that the records after its start need not wait for its end.
type openEvent struct {
	event history.Event
	// from is where its next slice starts.
	from time.Duration
	by   time.Duration
}

// sliceEvery is how long an open event may hold the watermark back.
const sliceEvery = time.Second

func (m *merger) add(envelope *protocol.Envelope, given receipt) {
	m.unresolved = max(m.unresolved, envelope.Unresolved)
	for _, entry := range envelope.Records {
		// Clock error may have widened a start to before its cohort had joined.
		entry.Start = max(entry.Start, given.floor.Truncate(time.Microsecond))
		entry.End = max(entry.End, entry.Start)
		switch {
		case entry.Start < m.released && entry.End <= given.gapEnd:
			m.superseded++
		case entry.Event == history.Gap:
			m.addGap(entry.Start, entry.End)
		default:
			m.queue.Add(entry)
		}
	}
}

// addGap records a gap, without the part that has been released, and returns what is left of it.
func (m *merger) addGap(from, to time.Duration) (start, end time.Duration) {
	start = max(from, m.released)
	end = max(to, start)
	m.queue.Add(history.Record{Event: history.Gap, Start: start, End: end})
	m.gapEnd, m.unresolved = max(m.gapEnd, end), max(m.unresolved, end)
	return start, end
}

// watermark returns how far records can be released, given how far every cohort
// has reported. It records an open event up to there if that is in the way.
func (m *merger) watermark(reported time.Duration) time.Duration {
	reported = reported.Truncate(time.Microsecond)
	watermark := reported
	for _, open := range append(slices.Clip(m.skews), m.open) {
		if open == nil {
			continue
		}
		if reported-open.from > sliceEvery || open.event == history.Settle && reported > open.from {
			m.slice(open, reported)
		}
		watermark = min(watermark, open.from)
	}
	return max(watermark, m.released)
}

// release returns, in order, the records that start before the watermark.
func (m *merger) release(watermark time.Duration) []history.Record {
	m.released = watermark
	return m.queue.Release(watermark)
}

func (m *merger) slice(open *openEvent, until time.Duration) {
	m.queue.Add(history.Record{Event: open.event, Start: open.from, End: until, By: open.by})
	open.from = until
}

// setSkews ends the open clock events, and opens one for each of these errors that is not zero.
func (m *merger) setSkews(now time.Duration, errors ...time.Duration) {
	for _, open := range m.skews {
		m.slice(open, max(roundUp(now), open.from))
	}
	m.skews = nil
	for _, by := range errors {
		if by != 0 {
			m.skews = append(m.skews, &openEvent{history.Clock, max(now.Truncate(time.Microsecond), m.released), by})
		}
	}
}

func (m *merger) beginEvent(event history.Event, now time.Duration) {
	m.endEvent(now)
	m.open = &openEvent{event: event, from: max(now.Truncate(time.Microsecond), m.released)}
}

func (m *merger) endEvent(now time.Duration) {
	if m.open != nil {
		m.slice(m.open, max(roundUp(now), m.open.from))
		m.open = nil
	}
}

// lastCallEnd is the latest end of a call that is still waiting.
func (m *merger) lastCallEnd() (end time.Duration) {
	for i := range m.queue.Waiting {
		if waiting := &m.queue.Waiting[i]; waiting.Event == history.NoEvent {
			end = max(end, waiting.End)
		}
	}
	return end
}

// roundUp returns the first whole microsecond after a time.
func roundUp(at time.Duration) time.Duration { return at.Truncate(time.Microsecond) + time.Microsecond }
