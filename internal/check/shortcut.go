// The short cut is the four steps at once, for a plain success that is alone on a task
// with one state. It must do exactly what they would, which a property test holds it to.

package check

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// shortCut is what a call that was judged ahead leaves for its turn.
type shortCut struct {
	// task is nil if the call was not judged ahead.
	task   *task
	record *history.Record
	// wasFree and free are the times from which the task must be free, before the call and after it.
	wasFree, free time.Duration
	trace         trace
	// plain says that the call may take the short cut, if its task allows.
	plain bool
	// rests says that the task may be gone after it, and finished that it must be finished.
	rests, finished bool
	// requeued says that it needs a new entry among the free tasks.
	requeued bool
}

// fetchSize is about how many tasks a processor can wait for at once.
const fetchSize = 8

// helper judges some tasks ahead of a checker, of which it changes nothing but those tasks.
type helper struct {
	main *Checker
	// own has the helper's time, scratch space and counts. It holds no task.
	own Checker
	// dealt are the indexes of its records in the window.
	dealt []int32
	call  model.Call
	// fetched are the tasks of the next few records. What fetching read is kept only so that it is not optimised away.
	fetched [fetchSize]*task
	read    time.Duration
}

func newHelper(c *Checker) *helper {
	h := &helper{main: c, own: Checker{header: c.header, model: model.New(&c.header), grouped: c.grouped}}
	h.own.notes.Model = &h.own.model
	return h
}

func (h *helper) judgeAhead(records []history.Record) {
	c, w := h.main, &h.main.window
	h.own.model.Around, h.own.model.LongestLease, h.own.notes.Events = c.model.Around, c.model.LongestLease, c.notes.Events
	for some := range slices.Chunk(h.dealt, len(h.fetched)) {
		h.fetch(records, some)
		for n, i := range some {
			r, done := &records[i], &w.shortCuts[i]
			switch stopped := &w.stopped[w.slot(r.Task)]; {
			case int(*stopped) > int(i):
			case !done.plain || !h.judge(h.fetched[n], r, w.numberOf(int(i)), done):
				// By the next part the call has been admitted, and the task itself shows it.
				*stopped = uint16(len(records))
			case done.rests && !done.finished:
				*stopped = uint16(len(w.shortCuts))
			}
		}
	}
	h.dealt = h.dealt[:0]
}

// fetch looks up some records' tasks, and reads a little of every part of each. Judging waits
// mostly on memory, and in loops this short the processor waits for many reads at once.
func (h *helper) fetch(records []history.Record, indexes []int32) {
	var rooms [fetchSize]*task
	for n, i := range indexes {
		id := records[i].Task
		in := h.main.tasks.shardOf(id)
		if h.fetched[n] = in.lookUp(id); h.fetched[n] != nil {
			rooms[n] = h.fetched[n]
		} else if len(in.spare) > 0 {
			// A new task will most likely be put here.
			rooms[n] = in.spare[len(in.spare)-1]
		}
	}
	var read time.Duration
	for _, t := range rooms[:len(indexes)] {
		if t != nil {
			read += t.glance()
		}
	}
	for _, t := range rooms[:len(indexes)] {
		if t != nil {
			read += t.log.Glance()
		}
	}
	h.read = read
}

// isPlain reports whether a record is a change that ends within the window, and that no watcher has a question about.
func (c *Checker) isPlain(r *history.Record) bool {
	w := &c.window
	return r.Outcome == fabric.OK && model.Changes(r) && r.Options == nil && r.Holder == 0 && max(r.Start, w.overdue) <= r.End && r.End < w.end &&
		(!c.header.Features.Has(fabric.FeaturePriority) || !isPoll(r))
}

// isApart reports whether a task has one state, which only its own calls can change or look at in this window.
func (h *helper) isApart(t *task) bool {
	return t.pending == 0 && len(t.States) == 1 && h.own.model.Around.ChangesUntil < t.Seen && !t.CreateUnseen && t.log.Recalled == 0 &&
		!t.inFinishedLine && !t.inDoubtfulLine && t.group == nil && t.value == nil && t.priority == 0 && t.excuse == nil && len(t.works) == 0 &&
		t.offer.queued >= h.main.window.overdue && !t.offer.reported && !t.offer.excused && !t.offer.delayed
}

// judge reports whether the call took the short cut. If not, it has done only what admitting the call will do again.
func (h *helper) judge(t *task, r *history.Record, number uint64, done *shortCut) bool {
	c, tasks, k := &h.own, &h.main.tasks, &h.call
	if tasks.touch(t) == nil {
		// It may have been created since it was fetched.
		t = tasks.get(r.Task)
	}
	if t == nil && r.Op.Role() == fabric.RoleCreate && !tasks.retired.Contains(uint64(r.Task)) {
		t = tasks.newTask(r, r.Start)
		t.StartAbsent()
		t.log.Whole = true
		tasks.put(t)
		c.tasks.count++
	}
	if t == nil || !h.isApart(t) {
		return false
	}
	if h.main.window.sampled && isPoll(r) {
		done.wasFree = c.freeFrom(t)
	}
	if k.Record, k.Number, k.Shortest = *r, number, r.Lease; r.Names != nil {
		k.Record = own(r)
	}
	c.model.Now, t.LastStart, t.BusySince = r.End, r.Start, r.Start
	e := &c.ending
	if e.Possible, e.Owed = c.model.FitPlainly(&t.Task, k); !e.Possible {
		return false
	}
	if t.Seen, t.exists, t.judged = r.End, true, true; t.log.Target == "" {
		t.log.Target = r.TargetTask
	}
	if t.quote.step > 0 {
		t.quote = quote{}
	}
	t.NoteChange(r)
	c.log(t, k)
	if r.Op.Role() == fabric.RoleHolder && !e.Owed {
		t.inferred = r.End
	}
	e.task, e.call, e.kind = t, k, success
	c.countHolder(e, &done.trace)
	c.countChange(e, &done.trace)
	if c.noteFacts(e); r.Op.Takes(fabric.ArgLease) {
		c.noteQuote(e)
	}
	done.task, done.record, done.rests, done.free = t, r, c.mayBeGone(t), model.Forever
	if c.model.Promised.OfferWithin != model.Forever {
		done.free = c.queueTime(t, done.rests)
	}
	// By its turn the task has left the cache, so its own part of that is done now.
	done.requeued, done.finished = t.offer.requeue(done.free), t.Statuses().AllFinished()
	t.inFinishedLine = done.finished
	return true
}

// handIn adds the counts that do not depend on the order of the calls.
func (h *helper) handIn() {
	h.main.tasks.count, h.own.tasks.count = h.main.tasks.count+h.own.tasks.count, 0
	for k := range invariantCount {
		total, own := &h.main.findings.of[k], &h.own.findings.of[k]
		total.checked, total.undecided = total.checked+own.checked, total.undecided+own.undecided
		own.checked, own.undecided = 0, 0
	}
}

func (c *Checker) startShortCut(done *shortCut) {
	r := done.record
	if isPoll(r) {
		c.offers.noteGrant(r.End, done.wasFree)
	}
	c.arrivals++
}

func (c *Checker) endShortCut(done *shortCut) {
	r := done.record
	c.model.Now = r.End
	if c.countTrace(r, &done.trace); r.Op.Takes(fabric.ArgLease) {
		c.deadlines.noteOffset(c, r)
	}
	if done.requeued {
		c.offers.free.add(done.task, r.Task, done.free)
	}
	if done.finished {
		c.lineUpFinished(r.Task)
	} else if done.rests {
		c.rest(done.task)
	}
}
