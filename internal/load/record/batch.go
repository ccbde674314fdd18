package record

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
)

// Batch is what a cohort recorded over a short time.
type Batch struct {
	// Records are in the order in which they ended.
	Records []history.Record
	// Watermark promises that every record with an earlier start is in this
	// batch or one before it.
	Watermark time.Duration
	Tallies   []SecondTally
	// Errors and WireFaults count causes, and LastError is the latest in full.
	Errors, WireFaults Texts
	LastError          string
	// ClockError is the most that a call was widened by on each side.
	ClockError time.Duration
	// Unresolved is when the last call of unknown outcome can have taken effect.
	Unresolved time.Duration
}

// SecondTally is the calls that ended in one second under load.
type SecondTally struct {
	Second int
	Tally  *latency.Tally
}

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

// Texts counts texts. It keeps a bounded number of them and an exact total.
type Texts map[string]uint64

const (
	maxTexts   = 32
	otherTexts = "(other)"
)

// Add counts a text, or "(other)" once there are too many.
func (t *Texts) Add(text string, count uint64) {
	if *t == nil {
		*t = Texts{}
	}
	if _, known := (*t)[text]; !known && len(*t) >= maxTexts {
		text = otherTexts
	}
	(*t)[text] += count
}

// Merge adds another's counts.
func (t *Texts) Merge(other Texts) {
	for text, count := range other {
		t.Add(text, count)
	}
}
