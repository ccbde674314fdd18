package merge

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

func TestRecordsLeaveByStartAndThenByArrival(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var queue Queue
	var waiting []history.Record
	for round := range 300 {
		// The starts range from a few nanoseconds apart to centuries, on both sides of zero.
		span := int64(2) << (round % 62)
		anyTime := func() time.Duration { return time.Duration(random.Int64N(span) - span/2) }
		for range random.IntN(200) {
			r := history.Record{Start: anyTime(), Token: random.Uint64()}
			queue.Add(r)
			waiting = append(waiting, r)
		}
		watermark := anyTime()
		want := slices.DeleteFunc(slices.Clone(waiting), func(r history.Record) bool { return r.Start >= watermark })
		slices.SortStableFunc(want, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
		waiting = slices.DeleteFunc(waiting, func(r history.Record) bool { return r.Start < watermark })
		if !slices.Equal(queue.Release(watermark), want) || !slices.Equal(queue.Waiting, waiting) {
			t.Fatalf("round %d", round)
		}
	}
}
