package check

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// freeQueue holds tasks by the time from which they must be free. That time may be too
// early, but is never too late. A task leaves it by changing its own [offerState.queued],
// which outdates its entry, so that no call pays for rearranging the heap.
type freeQueue struct {
	entries queue[*task]
	// swept is how many entries were left when the outdated ones were last dropped.
	swept int
}

func outdated(e entry[*task]) bool {
	return e.item.offer.queued != e.at || uint64(e.item.id) != e.order
}

// set takes the time from which a task must now be free, or Forever.
func (q *freeQueue) set(t *task, free time.Duration) {
	if t.offer.requeue(free) {
		q.add(t, t.id, free)
	}
}

// requeue is the task's own part of [freeQueue.set]. It reports whether the task needs a new entry.
func (o *offerState) requeue(free time.Duration) bool {
	sooner := free < o.queued
	if sooner || free == model.Forever {
		o.queued = free
	}
	return sooner
}

func (q *freeQueue) add(t *task, id history.TaskID, free time.Duration) {
	if all := q.entries; len(all) > 2*q.swept+64 {
		q.entries = all[:0]
		for _, e := range all {
			if !outdated(e) {
				q.entries.push(e.at, e.order, e.item)
			}
		}
		q.swept = len(q.entries)
		clear(all[q.swept:])
	}
	q.entries.push(free, uint64(id), t)
}

// due reports whether a task's time is before limit.
func (q *freeQueue) due(limit time.Duration) bool {
	for q.entries.due(limit) && outdated(q.entries[0]) {
		q.entries.pop()
	}
	return q.entries.due(limit)
}
