package judge

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
)

func (j *Judge) accept(envelope *bus.Envelope, replaying bool) {
	given := j.roster.receive(envelope, j.Released, j.Header.Guarantees.Lifetime(), replaying)
	if given.repeat {
		return
	}
	if given.hole != nil {
		j.noteLosses([]loss{*given.hole})
	}
	for _, entry := range envelope.Records {
		// Clock error may have widened a start to before its cohort had joined.
		entry.Start = max(entry.Start, given.floor.Truncate(time.Microsecond))
		entry.End = max(entry.End, entry.Start)
		if entry.Start < j.Released && entry.End <= given.gapEnd {
			j.Superseded++
			continue
		}
		if entry.Event == history.Gap {
			entry.Start, entry.End = max(entry.Start, j.Released), max(entry.End, j.Released)
			j.GapEnd, j.Unresolved = max(j.GapEnd, entry.End), max(j.Unresolved, entry.End)
		}
		j.queue.Add(entry)
	}
	j.measure(envelope)
}

func (j *Judge) noteLosses(losses []loss) {
	for _, lost := range losses {
		from := max(lost.from.Truncate(time.Microsecond), j.Released)
		to := max(lost.to.Truncate(time.Microsecond)+time.Microsecond, from)
		j.queue.Add(history.Record{Event: history.Gap, Start: from, End: to})
		j.GapEnd, j.Unresolved = max(j.GapEnd, to), max(j.Unresolved, to)
		detail := fmt.Sprintf("cohort %v was lost: %s", lost.source, lost.cause)
		if lost.worker != "" {
			detail = fmt.Sprintf("cohort %v on %s was lost: %s", lost.source, lost.worker, lost.cause)
		}
		loadStart := j.roster.standing().loadStart
		j.noteIncident(result.Incident{Kind: result.IncidentGap, Detail: detail, Start: max(from-loadStart, 0).Seconds(), End: (to - loadStart).Seconds()})
	}
}

// release passes on, in order, every record that no earlier one can follow.
func (j *Judge) release() error {
	standing := j.roster.standing()
	watermark := max(j.sliceEvents(standing.watermark.Truncate(time.Microsecond)), j.Released)
	if err := j.releaseBefore(watermark); err != nil {
		return err
	}
	return j.closeSeconds(standing)
}

func (j *Judge) releaseBefore(watermark time.Duration) error {
	due := j.queue.Release(watermark)
	j.Released = watermark
	j.watchRecovery(due)
	return j.evidence.Add(due, watermark)
}

// openEvent is a fault or the settling, whose end is not yet known.
type openEvent struct {
	Event history.Event
	// From is where its next slice starts.
	From time.Duration
}

// sliceEvery is how long an open event may hold the watermark back.
const sliceEvery = time.Second

// sliceEvents records the open event as far as it has come, if it is in the
// way, and returns the watermark that it allows.
func (j *Judge) sliceEvents(watermark time.Duration) time.Duration {
	if j.Open == nil {
		return watermark
	}
	if watermark-j.Open.From > sliceEvery || j.Open.Event == history.Settle && watermark > j.Open.From {
		j.slice(watermark)
	}
	return min(watermark, j.Open.From)
}

func (j *Judge) slice(until time.Duration) {
	j.queue.Add(history.Record{Event: j.Open.Event, Start: j.Open.From, End: until})
	j.Open.From = until
}

func (j *Judge) beginEvent(event history.Event) {
	j.endEvent()
	j.Open = &openEvent{event, max(j.clock.Now().Truncate(time.Microsecond), j.Released)}
}

func (j *Judge) endEvent() {
	if j.Open != nil {
		j.slice(max(j.clock.Now().Truncate(time.Microsecond)+time.Microsecond, j.Open.From))
		j.Open = nil
	}
}
