// Package merge puts records from several sources in order. It does not know
// where the watermarks come from.
package merge

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// Queue holds records until a watermark lets them go in order.
type Queue struct {
	// Waiting is in order of arrival.
	Waiting []history.Record
	// The rest is kept between calls only to be used again.
	order []place
	due   []history.Record
}

// place stands in for a record while sorting, which is ten times its size.
type place struct {
	start time.Duration
	index int
}

// Add puts records in the queue.
func (q *Queue) Add(records ...history.Record) { q.Waiting = append(q.Waiting, records...) }

// Release returns the records that start before the watermark, in the order
// that the checker needs. They are valid until the next call.
func (q *Queue) Release(watermark time.Duration) []history.Record {
	q.order, q.due = q.order[:0], q.due[:0]
	for index := range q.Waiting {
		if start := q.Waiting[index].Start; start < watermark {
			q.order = append(q.order, place{start, index})
		}
	}
	if len(q.order) == 0 {
		return nil
	}
	slices.SortFunc(q.order, func(a, b place) int { return cmp.Or(cmp.Compare(a.start, b.start), a.index-b.index) })
	for _, next := range q.order {
		q.due = append(q.due, q.Waiting[next.index])
	}
	q.Waiting = slices.DeleteFunc(q.Waiting, func(entry history.Record) bool { return entry.Start < watermark })
	return q.due
}
