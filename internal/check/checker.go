// Package check judges a history against the invariants of a lease fabric. It
// reports only what no correct fabric could have done. It knows nothing of
// drivers, agents, scenarios or where a history is kept.
//
// A record goes through four steps, and never back:
//
//  1. admit.go takes a call at its start, and keeps it until it ends.
//  2. advance.go has package model drop the task's states that do not fit the call.
//  3. blame.go looks up in invariants.go which rule is broken, if no state is left,
//     and otherwise counts what the call put to the test. The watchers then judge
//     what one task's states cannot show.
//  4. findings.go records what was found, and has package witness cut the proof down.
//
// Most calls are plain successes that nothing else bears on. Those take a short cut
// with the same result, on several cores if there are many tasks: see window.go.
//
// Each invariant is in a file of its name. A job library's history goes through
// package jobs before the first step: see library.go.
package check

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/jobs"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Checker judges a history as it arrives. It is not safe for concurrent use.
type Checker struct {
	header history.Header
	model  model.Model
	notes  witness.Notes
	// reached is the time before which no record may start.
	reached time.Duration
	// arrivals numbers the records and the calls made up between them, and calls counts those that are calls.
	arrivals, calls uint64
	// inFlight holds the calls that have started, by their end.
	inFlight queue[*call]
	// emptyPolls counts those of them that found nothing.
	emptyPolls int
	window     window
	// late holds the records that came after their time.
	late     []history.Record
	tasks    registry
	findings findings
	coverage coverage
	answers  answers

	offers     offerWatcher
	excuses    excuseWatcher
	deadlines  deadlineWatcher
	waits      waitWatcher
	batches    batchWatcher
	groups     groupWatcher
	values     valueWatcher
	priorities priorityWatcher
	// watchers has those of them that the history's features call for.
	watchers []watcher
	// jobs is set for a job library's history. It sees each record first, and passes on those of clean jobs.
	jobs *jobs.Tracker
	// grouped says that tasks may have a group.
	grouped bool

	onWait func(kind Wait, at, waited time.Duration)
	// replaying marks a checker that only tries a candidate witness.
	replaying bool
	// The rest is kept only to be used again.
	spareCalls []*call
	opposite   model.Call
	ending     ending
}

// call is a call in flight. It has no task if it is a claim that found none, or a refused create.
type call struct {
	model.Call
	task *task
}

// A watcher judges what the states of one task cannot show, such as a rule that
// spans tasks. It reports through [Checker.find].
type watcher interface {
	// started sees each record that names a task, before the task's states do.
	started(c *Checker, t *task, k *model.Call)
	// ended sees each call once it has been judged, and each claim that found nothing.
	ended(c *Checker, e *ending)
	// forget drops what was inferred of a task.
	forget(t *task)
}

// New returns a checker for the history that header opens.
func New(header history.Header) *Checker {
	header.Offers = slices.Clone(header.Offers)
	c := &Checker{
		header: header, model: model.New(&header), reached: model.Never,
		tasks: newRegistry(), findings: newFindings(), coverage: coverage{lastPoll: model.Never},
		offers: offerWatcher{lastGrant: model.Never}, deadlines: deadlineWatcher{stepped: model.Never},
		groups: groupWatcher{newFamilies(header.Complete)}, values: valueWatcher{newFamilies(header.Complete)},
		grouped: header.Features.Has(fabric.FeatureGroup),
	}
	c.notes.Model = &c.model
	c.watchers = []watcher{workWatcher{}, &c.deadlines, &c.excuses, tokenWatcher{}}
	watch := func(w watcher, needed bool) {
		if needed {
			c.watchers = append(c.watchers, w)
		}
	}
	watch(&c.waits, c.model.Delays)
	watch(&c.groups, c.grouped)
	watch(&c.values, header.Features.Has(fabric.FeatureUnique))
	if header.IsLibrary() {
		c.followLibrary()
		return c
	}
	watch(&c.priorities, header.Features.Has(fabric.FeaturePriority))
	c.window.size, c.window.partSize = windowSize, partSize
	// The free tasks are followed after the groups, which say what is free.
	c.watchers = append(c.watchers, &c.batches, &c.offers)
	return c
}

// Add takes the next record, in order of Start, and keeps no pointer to it. A
// record that starts before an earlier one is late: it voids the findings that
// it could explain.
func (c *Checker) Add(r *history.Record) {
	w := &c.window
	if w.size == 0 {
		c.take(r, nil)
		return
	}
	if w.added = append(w.added, *r); r.Names != nil {
		w.added[len(w.added)-1] = own(r)
	}
	// Any more would leave the cache before their turn.
	if len(w.added) >= 2*w.partSize {
		c.flush()
	}
}

// AddAll is Add for each of the records.
func (c *Checker) AddAll(records []history.Record) {
	c.flush()
	c.takeAll(records)
}

// flush takes in what Add has put by. Whatever reads the checker must call it first.
func (c *Checker) flush() {
	c.takeAll(c.window.added)
	c.window.added = c.window.added[:0]
}

// recordStride leaves room between two records' numbers for the calls that are made up
// in between, so that a record's number is known before those ahead of it are judged.
const recordStride = 1 << 20

func numberBase(arrivals uint64, recordsLater int) uint64 {
	return (arrivals/recordStride + uint64(recordsLater)) * recordStride
}

// take gives a record its turn. If it has been judged ahead, done is what that left to do.
func (c *Checker) take(r *history.Record, done *shortCut) {
	if r.Event == history.NoEvent {
		c.calls++
	}
	if r.Answer != "" {
		c.answers.count(r)
	}
	if r.Start < c.reached {
		c.postpone(r)
		return
	}
	c.reach(r.Start)
	if c.model.Now = r.Start; len(c.late) > 0 {
		c.admitLate()
	}
	switch c.arrivals = numberBase(c.arrivals, 1); {
	case done != nil:
		c.startShortCut(done)
	case c.jobs != nil:
		c.jobs.Add(new(own(r)))
	default:
		c.admit(r)
	}
}

// Advance promises that no record will start before watermark, so that the
// calls which ended before it can be judged.
func (c *Checker) Advance(watermark time.Duration) {
	c.flush()
	c.reach(watermark)
}

func (c *Checker) reach(watermark time.Duration) {
	// Strictly before: calls that touch at one instant may come in either order.
	for w := &c.window; ; {
		switch due := c.inFlight.due(watermark); {
		case len(w.unended) > 0 && w.unended[0].At < watermark && (!due || (turn{w.unended[0].At, w.numberOf(w.unended[0].Index)}).before(c.inFlight[0].turn)):
			if done := &w.shortCuts[w.unended[0].Index]; done.task != nil {
				c.endShortCut(done)
			}
			w.unended = w.unended[1:]
		case due:
			c.model.Now = c.inFlight[0].at
			c.judge(c.inFlight.pop())
		default:
			c.reached = max(c.reached, watermark)
			return
		}
	}
}

// judge takes a call at its end, or an optional one whose time is up.
func (c *Checker) judge(k *call) {
	t, e := k.task, &c.ending
	if k.Optional() && c.model.Prolong(&t.Task, &k.Call) {
		c.inFlight.push(c.model.LastEffect(&k.Call), k.Number, k)
		return
	}
	if *e = (ending{task: t, call: &k.Call, kind: emptyPoll}); t != nil {
		c.advance(e)
		c.blame(e)
		c.noteFacts(e)
	} else if k.Outcome == fabric.Refused {
		e.kind = refusedDuplicate
	} else {
		c.emptyPolls--
		c.countEmptyPoll(e.call)
	}
	for _, w := range c.watchers {
		w.ended(c, e)
	}
	if t != nil {
		t.pending--
		c.rest(t)
	}
	c.spareCalls = append(c.spareCalls, k)
}

// Finish ends the history and judges what is pending.
func (c *Checker) Finish() {
	c.Advance(model.Forever)
	if c.admitLate(); c.jobs != nil {
		c.jobs.Finish()
	}
}

// Wait is a way in which a task waits for a grant.
type Wait uint8

// The kinds of wait.
const (
	// Reclaim lasts from a lease's expiry, or from the death of a library's consumer.
	Reclaim Wait = iota
	// Pickup lasts from when a new task was due. It leaves out those with a group.
	Pickup
)

// OnWait sets a function to call when a grant ends a wait.
func (c *Checker) OnWait(report func(kind Wait, at, waited time.Duration)) {
	c.flush()
	c.onWait = report
}
