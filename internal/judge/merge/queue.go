// Package merge puts records from several sources in order. It does not know
// where the watermarks come from.
package merge

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/radix"
)

// Queue holds records until a watermark lets them go in order.
type Queue struct {
	// Waiting is in order of arrival.
	Waiting []history.Record
	// The rest is kept between calls only to be used again.
	order, spare []radix.Place
}

// keptRoom is how many records' room is kept however few are waiting.
const keptRoom = 1 << 16

// Add puts records in the queue.
func (q *Queue) Add(records ...history.Record) { q.Waiting = append(q.Waiting, records...) }

// Release returns the records that start before the watermark, in the order
// that the checker needs. They are valid until the next call of either method.
func (q *Queue) Release(watermark time.Duration) []history.Record {
	if cap(q.Waiting) > 4*len(q.Waiting)+keptRoom {
		*q = Queue{Waiting: slices.Clone(q.Waiting)}
	}
	all := q.Waiting
	// Those that stay come first, and those that are due after them.
	order, due := q.order[:0], q.spare[:0]
	for index := range all {
		if next := (radix.Place{At: all[index].Start, Index: index}); next.At < watermark {
			due = append(due, next)
		} else {
			order = append(order, next)
		}
	}
	kept := len(order)
	if q.order, q.spare = append(order, due...), due; len(due) == 0 {
		return nil
	}
	radix.Sort(q.order[kept:], q.spare)
	arrange(all, q.order)
	q.Waiting = all[:kept]
	return all[kept:]
}

// arrange moves the records into the given order, one cycle at a time, and uses the order up.
func arrange(records []history.Record, order []radix.Place) {
	for first := range records {
		if order[first].Index == first {
			continue
		}
		displaced, hole := records[first], first
		for from := order[hole].Index; from != first; from = order[hole].Index {
			records[hole], order[hole].Index = records[from], hole
			hole = from
		}
		records[hole], order[hole].Index = displaced, hole
	}
}
