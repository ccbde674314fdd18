package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// samplesPerLimit is how finely a run of empty polls is measured, against offer_within.
	samplesPerLimit = 32
	// minEmpties is how many empty answers in turn it takes to prove anything.
	minEmpties = 3
)

// offerWatcher finds the free tasks that are not offered. It measures for how long
// polls have found nothing. Only the time from one empty poll to the next counts,
// and only if no task was handed out in between: a task that waits in a backlog is
// not being withheld.
type offerWatcher struct {
	// last is the newest empty poll, and samples a few older ones of the same run.
	last    poll
	samples []poll
	// lastGrant is the latest end of a poll that returned a task.
	lastGrant time.Duration
	free      freeQueue
}

// poll is an empty claim_next, with the time and the number of empty polls up to it.
type poll struct {
	call     witness.Entry
	emptyFor time.Duration
	count    uint64
}

// offerState is what the watcher keeps of each task.
type offerState struct {
	// locked is the end of the last refusal that was slow enough to have held the
	// task's row lock, and so have kept it from claimers.
	locked time.Duration
	// reported says that it has been reported as unoffered, and excused that it
	// would have been, had no lost claim or other grant been there to explain it.
	reported, excused bool
	// delayed says that it has been reported as held up by a clock that was off.
	delayed bool
	// queued is its time in the queue of free tasks, or Forever.
	queued time.Duration
}

// freeFrom returns the time after which a task must be offered; Forever if there is none.
func (c *Checker) freeFrom(t *task) time.Duration {
	if t.offer.reported {
		return model.Forever
	}
	free := max(c.model.FreeFrom(&t.Task), t.changed)
	if c.grouped && free != model.Forever {
		return max(free, c.groups.clearFrom(c, t))
	}
	return free
}

// dueFrom is when a task that is not offered is next worth a look: at first, when a steady clock would have freed it.
func (c *Checker) dueFrom(t *task) time.Duration {
	if len(c.model.Around.Skews) == 0 || t.offer.delayed {
		return c.freeFrom(t)
	}
	return c.model.Unskewed(func() time.Duration { return c.freeFrom(t) })
}

func (w *offerWatcher) started(c *Checker, t *task, k *model.Call) {
	switch {
	case k.Event != history.NoEvent:
	case k.Outcome == fabric.Refused:
		if k.End-k.Start > c.model.OfferLimit()/samplesPerLimit {
			t.offer.locked = max(t.offer.locked, k.End)
		}
	case isPoll(&k.Record):
		free := c.freeFrom(t)
		w.noteGrant(k.End, free)
		w.doubtIfOverdue(c, t, max(free, t.offer.locked, c.model.Around.BlocksUntil))
	}
}

// doubtIfOverdue counts a task as undecided if a poll found nothing after it had been free for offer_within.
// Where every task comes back that late, each grant starts the count afresh for the others.
func (w *offerWatcher) doubtIfOverdue(c *Checker, t *task, free time.Duration) {
	if t.offer.excused || t.offer.queued == model.Forever || w.last.call.Record.Start <= model.Plus(free, model.Plus(c.model.OfferLimit(), c.model.Promised.Tolerance)) {
		return
	}
	t.offer.excused = true
	if c.findings.tally(reclaimable, false); c.model.LostHolding(free) == 0 {
		c.coverage.overdue++
	}
}

// noteGrant takes a poll at its start, which was given a task that had been free from the given time.
func (w *offerWatcher) noteGrant(end, free time.Duration) {
	w.lastGrant = max(w.lastGrant, end)
	// If an empty poll passed this task over, empty polls prove little, so the count starts afresh.
	if free < w.last.call.Record.Start {
		w.samples = w.samples[:0]
	}
}

func (w *offerWatcher) ended(c *Checker, e *ending) {
	t := e.task
	if e.kind == emptyPoll {
		w.noteEmptyPoll(c, e.call)
	}
	if t == nil {
		return
	}
	if e.succeeded() {
		t.offer.reported, t.offer.excused, t.offer.delayed = false, false, false
	}
	w.follow(c, t)
}

// follow puts a task in the queue of free tasks, or takes it out.
func (w *offerWatcher) follow(c *Checker, t *task) {
	if c.model.Promised.OfferWithin != model.Forever {
		w.free.set(t, c.queueTime(t, c.mayBeGone(t)))
	}
}

// queueTime is dueFrom, or the time that a task has in the queue if that cannot be too late.
func (c *Checker) queueTime(t *task, mayBeGone bool) time.Duration {
	switch {
	case mayBeGone:
		return model.Forever
	case t.offer.queued <= t.changed:
		return t.offer.queued
	}
	return c.dueFrom(t)
}

func (w *offerWatcher) forget(t *task) { w.free.set(t, model.Forever) }

func (w *offerWatcher) noteEmptyPoll(c *Checker, k *model.Call) {
	limit, blocked, previous := c.model.OfferLimit(), c.model.Around.BlocksUntil, &w.last.call.Record
	if blocked >= previous.Start {
		w.samples = w.samples[:0]
	}
	running := len(w.samples) > 0
	if limit == model.Forever || blocked >= k.Start || running && k.Start <= previous.End {
		return
	}
	if running && w.lastGrant < previous.Start {
		w.last.emptyFor += k.Start - previous.Start
	}
	middle := w.last.call
	w.last.call = entryOf(k)
	w.last.count++
	if !running || w.last.emptyFor-w.samples[len(w.samples)-1].emptyFor > limit/samplesPerLimit {
		w.samples = append(w.samples, w.last)
	}
	longEnough := func(from *poll) bool {
		return w.last.emptyFor-from.emptyFor > model.Plus(limit, c.model.Promised.Tolerance) && w.last.count-from.count+1 >= minEmpties
	}
	for len(w.samples) > 1 && longEnough(&w.samples[1]) {
		w.samples = w.samples[1:]
	}
	if first := &w.samples[0]; longEnough(first) && w.free.due(first.call.Record.Start) {
		w.judgeUnoffered(c, first, middle, k)
	}
}

// judgeUnoffered reports the tasks that have been free since before the first of
// a run of empty polls, but for as many as lost claims can be holding. Those are undecided.
func (w *offerWatcher) judgeUnoffered(c *Checker, first *poll, middle witness.Entry, last *model.Call) {
	from, lost := first.call.Record.Start, &c.model.Around.Lost
	overdue, delayed := w.takeOverdue(c, from)
	for _, t := range delayed[min(c.model.LostHolding(from), len(delayed)):] {
		free := c.dueFrom(t)
		t.offer.delayed = true
		c.find(clockMoved, t, last, account{from: free, to: last.Start, polls: []witness.Entry{first.call, middle}, sentence: fmt.Sprintf(
			"%s would have been free from %s by a steady clock, but claims between %s and %s found nothing.", t.name(), seconds(free), seconds(from), seconds(last.End))})
	}
	// A lost claim soon gives its task back, so the latest to go missing are excused.
	split := len(overdue) - min(c.model.LostHolding(from), len(overdue))
	excused := overdue[split:]
	for _, t := range overdue[:split] {
		free, crowd := max(c.freeFrom(t), t.offer.locked), ""
		if len(excused) > 0 {
			crowd = " " + tooFewClaims(len(excused), len(excused))
		} else {
			free = max(free, lost.LastLapse())
		}
		t.offer.reported = true
		c.find(c.unofferedBreaks(t), t, last, account{from: free, to: last.Start, polls: []witness.Entry{first.call, middle}, others: excused, spansTasks: t.group != nil, sentence: fmt.Sprintf(
			"%s was free from %s, but at least %d claims between %s and %s found nothing, and offer_within is %s.%s",
			t.name(), seconds(free), w.last.count-first.count+1, seconds(from), seconds(last.End), seconds(c.model.OfferLimit()), crowd)})
		c.rest(t)
	}
	for _, t := range excused {
		if !t.offer.excused {
			t.offer.excused = true
			c.findings.tally(c.unofferedBreaks(t), false)
		}
		// They come up together next time, since only together do they outnumber the claims.
		w.free.set(t, from)
	}
}

// takeOverdue removes from the queue the tasks that have been free since before
// a time, and returns them with the longest free first. Delayed are those that would have
// been, but for a clock that was off.
func (w *offerWatcher) takeOverdue(c *Checker, from time.Duration) (overdue, delayed []*task) {
	for w.free.due(from) {
		t := c.tasks.touch(w.free.entries.pop())
		w.forget(t)
		c.catchUp(t)
		switch free := max(c.freeFrom(t), t.offer.locked); {
		case t.seenFinished && !c.model.Promised.StaleAccepted:
			// A violation may have blurred its states, but an answer showed it finished.
		case free < from:
			overdue = append(overdue, t)
			continue
		case free != model.Forever:
			if steady := max(c.dueFrom(t), t.offer.locked); steady < from {
				delayed = append(delayed, t)
			} else {
				free = steady
			}
			w.free.set(t, free)
		}
		c.rest(t)
	}
	slices.SortStableFunc(overdue, func(a, b *task) int { return cmp.Compare(c.freeFrom(a), c.freeFrom(b)) })
	return overdue, delayed
}

func (c *Checker) unofferedBreaks(t *task) kind {
	if c.awaitsRetry(t) {
		return bounded
	}
	if !t.granted && !c.header.Has(fabric.OpGet) {
		// With no way to read it, a task that never shows is as good as gone.
		return conserved
	}
	return reclaimable
}
