// Records are taken in windows, in which the model's surroundings stay the same. First
// helpers, each with a share of the tasks, judge the calls that can take the short cut
// of shortcut.go. Then every record has its turn, in order and on one core: a call that
// was judged ahead only passes on its trace, and any other goes through the four steps.
//
// A task runs ahead only up to its first call that cannot take the short cut, and only
// while no rule that spans tasks can look at it. So neither the windows nor the number
// of helpers changes any result.

package check

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/radix"
)

const (
	// windowSize keeps a window's records and tasks in one core's cache.
	windowSize = 1024
	// From manyTasks on, the tasks are out of any cache, and more cores are worth their
	// waking. A window then grows, so that fewer calls outlast it.
	manyTasks    = 1 << 14
	windowGrowth = 16
)

// window is scratch space, apart from the records that have been put by.
type window struct {
	// size is the most records in a window of one core. With zero, no call takes the short cut.
	size int
	// cores, if set, is used whatever the machine and the number of tasks.
	cores int
	added []history.Record

	helpers []*helper
	// shortCuts has an element for each record. Ends lists the calls that were judged ahead, by
	// their end, and unended is the part of it whose turn has yet to come.
	shortCuts            []shortCut
	ends, unended, spare []radix.Place
	// arrivals is the checker's when the window opened.
	arrivals uint64
	// latest is a hash table of one more than the index of each task's latest record, and
	// stopped one of the tasks that run no further ahead. A collision only stops a task early.
	latest  []uint16
	stopped []bool
	shift   int
	// end is the start of the last record. Tasks that are free from before overdue may be found unoffered.
	end, overdue time.Duration
	// sampled says that a grant may interrupt a run of empty polls.
	sampled bool
}

func (w *window) numberOf(index int) uint64 { return numberBase(w.arrivals, index+1) + 1 }

// slot keeps each shard to a part of the tables.
func (w *window) slot(id history.TaskID) uint64 { return scatter(id) >> w.shift }

func (c *Checker) takeAll(records []history.Record) {
	for w := &c.window; len(records) > 0; {
		count := 1
		if w.size == 0 || len(c.late) > 0 || records[0].Start < c.reached || c.model.Promised.DisconnectDrops {
			c.take(&records[0], nil)
		} else {
			count = c.takeWindow(records)
		}
		records = records[count:]
	}
}

// takeWindow takes as many of the records as make a window, and returns their number.
func (c *Checker) takeWindow(records []history.Record) int {
	w := &c.window
	cores, size := w.cores, w.size
	if cores == 0 {
		if cores = 1; len(records) > size && c.tasks.size() >= manyTasks {
			cores = min(runtime.GOMAXPROCS(0), shardCount)
			size *= windowGrowth
		}
	}
	if records = c.openWindow(records[:min(len(records), size)]); len(records) <= w.size && w.cores == 0 {
		cores = 1
	}
	c.judgeAhead(records, c.dealOut(records, cores))
	for i := range records {
		if done := &w.shortCuts[i]; done.task != nil {
			c.take(&records[i], done)
		} else {
			c.take(&records[i], nil)
		}
	}
	return len(records)
}

// openWindow cuts the records off before a late one, or after one that may change the surroundings.
func (c *Checker) openWindow(records []history.Record) []history.Record {
	w, polled := &c.window, c.emptyPolls > 0
	w.end, w.arrivals = records[0].Start, c.arrivals
	for i := range records {
		r := &records[i]
		if r.Start < w.end {
			records = records[:i]
			break
		}
		w.end, polled = r.Start, polled || isEmptyPoll(r)
		if r.Event != history.NoEvent && r.Event != history.Work && r.Event != history.Disconnect || r.Lease > c.model.LongestLease || model.IsLostClaim(r) {
			records = records[:i+1]
			break
		}
	}
	if w.overdue, w.sampled = model.Never, polled || len(c.offers.samples) > 0; polled {
		w.overdue = model.Minus(w.end, c.model.OfferLimit())
	}
	return records
}

// dealOut gives each helper the records of its tasks, and marks those that the next on their task overlaps.
func (c *Checker) dealOut(records []history.Record, cores int) []*helper {
	w := &c.window
	for len(w.helpers) < cores {
		w.helpers = append(w.helpers, newHelper(c))
	}
	slotBits := bits.Len(uint(len(records)-1)) + 4
	w.shift, w.shortCuts = 64-slotBits, cleared(w.shortCuts, len(records))
	w.latest, w.stopped = cleared(w.latest, 1<<slotBits), cleared(w.stopped, 1<<slotBits)
	for i := range records {
		r := &records[i]
		if r.Task == 0 {
			continue
		}
		latest := &w.latest[w.slot(r.Task)]
		if *latest > 0 && records[*latest-1].End >= r.Start {
			w.shortCuts[*latest-1].overlapped = true
		}
		*latest = uint16(i + 1)
		h := w.helpers[shardNumber(r.Task)*cores/shardCount]
		h.dealt = append(h.dealt, int32(i))
	}
	return w.helpers[:cores]
}

func cleared[T any](room []T, length int) []T {
	room = slices.Grow(room[:0], length)[:length]
	clear(room)
	return room
}

func (c *Checker) judgeAhead(records []history.Record, helpers []*helper) {
	var working sync.WaitGroup
	for _, h := range helpers[1:] {
		working.Go(func() { h.judgeAhead(records) })
	}
	helpers[0].judgeAhead(records)
	working.Wait()
	for _, h := range helpers {
		h.handIn()
	}
	w := &c.window
	w.ends = w.ends[:0]
	for i := range records {
		if w.shortCuts[i].task != nil {
			w.ends = append(w.ends, radix.Place{At: records[i].End, Index: i})
		}
	}
	w.spare, w.unended = slices.Grow(w.spare, len(w.ends)), w.ends
	radix.Sort(w.ends, w.spare[:len(w.ends)])
}
