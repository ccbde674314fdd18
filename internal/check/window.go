// Records are taken in windows, in which the model's surroundings stay the same, and a window
// in parts. First helpers, each with a share of the tasks, judge the calls that can take the short cut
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
	// windowSize is large, so that few calls outlast their window. An index in it must fit in 16 bits.
	windowSize = 1 << 14
	// partSize keeps a part's records and tasks in one core's cache.
	partSize = 512
	// From manyTasks on, the tasks are out of any cache, and more cores are worth their
	// waking. They take a window as one part.
	manyTasks = 1 << 14
)

// window is scratch space, apart from the records that have been put by.
type window struct {
	// size is the most records in a window. With zero, no call takes the short cut.
	size int
	// partSize is the most in a part, unless the cores are woken.
	partSize int
	// cores, if set, is used whatever the machine and the number of tasks.
	cores int
	added []history.Record

	helpers []*helper
	// shortCuts has an element for each record. Ends lists the calls that may be judged ahead, by
	// their end, and unended is the part of it whose turn has yet to come.
	shortCuts            []shortCut
	ends, unended, spare []radix.Place
	// arrivals is the checker's when the window opened.
	arrivals uint64
	// latest is a hash table of one more than the index of each task's latest record, and
	// stopped one of the index before which it runs no further ahead. A collision only stops a task early.
	latest, stopped []uint16
	shift           int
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
	records = c.openWindow(records[:min(len(records), w.size)])
	cores, step := max(w.cores, 1), w.partSize
	if w.cores == 0 && len(records) > 2*step && c.tasks.size() >= manyTasks && runtime.GOMAXPROCS(0) > 1 {
		cores, step = min(runtime.GOMAXPROCS(0), shardCount), len(records)
	}
	for len(w.helpers) < cores {
		w.helpers = append(w.helpers, newHelper(c))
	}
	c.findShortCuts(records, step)
	for from := 0; from < len(records); from += step {
		to := min(from+step, len(records))
		c.judgeAhead(records[:to], from, w.helpers[:cores])
		for i := from; i < to; i++ {
			if done := &w.shortCuts[i]; done.task != nil {
				c.take(&records[i], done)
			} else {
				c.take(&records[i], nil)
			}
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
	if w.overdue, w.sampled = model.Minus(c.offers.last.call.Record.Start, c.model.OfferLimit()), polled || len(c.offers.samples) > 0; polled {
		w.overdue = model.Minus(w.end, c.model.OfferLimit())
	}
	return records
}

// findShortCuts marks the plain calls that the next on their task does not overlap, and lists their ends.
func (c *Checker) findShortCuts(records []history.Record, step int) {
	w := &c.window
	slotBits := bits.Len(uint(min(len(records), step)-1)) + 4
	w.shift, w.shortCuts, w.ends = 64-slotBits, cleared(w.shortCuts, len(records)), w.ends[:0]
	w.latest, w.stopped = cleared(w.latest, 1<<slotBits), cleared(w.stopped, 1<<slotBits)
	for i := range records {
		r := &records[i]
		if r.Task == 0 {
			continue
		}
		latest := &w.latest[w.slot(r.Task)]
		if *latest > 0 && records[*latest-1].End >= r.Start {
			w.shortCuts[*latest-1].plain = false
		}
		if *latest = uint16(i + 1); c.isPlain(r) {
			w.shortCuts[i].plain, w.ends = true, append(w.ends, radix.Place{At: r.End, Index: i})
		}
	}
	w.spare, w.unended = slices.Grow(w.spare, len(w.ends)), w.ends
	radix.Sort(w.ends, w.spare[:len(w.ends)])
}

func cleared[T any](room []T, length int) []T {
	room = slices.Grow(room[:0], length)[:length]
	clear(room)
	return room
}

// judgeAhead has each helper take its tasks' share of the records from the given index on.
func (c *Checker) judgeAhead(records []history.Record, from int, helpers []*helper) {
	for i := from; i < len(records); i++ {
		if id := records[i].Task; id != 0 {
			h := helpers[shardNumber(id)*len(helpers)/shardCount]
			h.dealt = append(h.dealt, int32(i))
		}
	}
	var working sync.WaitGroup
	for _, h := range helpers[1:] {
		working.Go(func() { h.judgeAhead(records) })
	}
	helpers[0].judgeAhead(records)
	working.Wait()
	for _, h := range helpers {
		h.handIn()
	}
}
