package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// samplesPerLimit is how finely a drought is measured, against offer_within.
	samplesPerLimit = 32
	// minEmpties is how many empty answers in turn it takes to prove anything.
	minEmpties = 3
)

// drought measures for how long claimers have found nothing. Only the time from
// one empty claim_next to the next counts, and only if no task was handed out in
// between: a task that waits in a backlog is not being withheld.
type drought struct {
	// Last is the newest empty answer, and Samples a few older ones.
	Last    poll
	Samples []poll
	// Granted is the latest end of a claim_next that returned a task.
	Granted time.Duration
}

// poll is an empty claim_next, with the drought's length and count up to it.
type poll struct {
	Call  trailEntry
	Dry   time.Duration
	Count uint64
}

// offerLimit is offer_within, or forever while that cannot be told.
func (c *Checker) offerLimit() time.Duration {
	switch {
	case c.promised.OfferWithin > 0:
		return c.promised.OfferWithin
	case c.LongestLease > 0:
		return plus(c.LongestLease, c.LongestLease)
	}
	return forever
}

// noteOffer starts the drought afresh when a task is handed out that an empty
// answer had passed over, since empty answers then mean little.
func (c *Checker) noteOffer(t *task, r *history.Record) {
	d := &c.Drought
	if r.Op != fabric.OpClaimNext {
		return
	}
	d.Granted = max(d.Granted, r.End)
	if len(d.Samples) > 0 && c.freeFrom(t) < d.Last.Call.Record.Start {
		d.Samples = d.Samples[:0]
	}
}

// noteLock allows for a slow refusal, which may have held the task's row lock.
func (c *Checker) noteLock(t *task, r *history.Record) {
	if r.End-r.Start > c.offerLimit()/samplesPerLimit {
		t.Locked = max(t.Locked, r.End)
	}
}

// watch makes sure that a task comes up for a look once it must be free. Its
// time in the queue may be too early, but is never too late.
func (c *Checker) watch(t *task) {
	if c.promised.OfferWithin == forever {
		return
	}
	free := c.freeFrom(t)
	if free == forever || t.place > 0 && c.ripening[t.place-1].at > free {
		c.unwatch(t)
	}
	if free != forever && t.place == 0 {
		c.ripening.push(free, uint64(t.ID), t)
	}
}

func (c *Checker) unwatch(t *task) {
	if t.place > 0 {
		c.ripening.remove(t.place - 1)
	}
}

func (c *Checker) endEmpty(k *call) {
	r := &k.Record
	c.LastPoll = max(c.LastPoll, r.Start)
	c.tallyFinished()
	d, limit := &c.Drought, c.offerLimit()
	if len(d.Samples) > 0 && c.Ambient.Blocked >= d.Last.Call.Record.Start {
		d.Samples = d.Samples[:0]
	}
	running := len(d.Samples) > 0
	if limit == forever || c.Ambient.Blocked >= r.Start || running && r.Start <= d.Last.Call.Record.End {
		return
	}
	previous := d.Last.Call
	if running && d.Granted < previous.Record.Start {
		d.Last.Dry += r.Start - previous.Record.Start
	}
	d.Last.Call = k.entry()
	d.Last.Count++
	if !running || d.Last.Dry-d.Samples[len(d.Samples)-1].Dry > limit/samplesPerLimit {
		d.Samples = append(d.Samples, d.Last)
	}
	long := func(from *poll) bool {
		return d.Last.Dry-from.Dry > plus(limit, c.promised.Tolerance) && d.Last.Count-from.Count+1 >= minEmpties
	}
	for len(d.Samples) > 1 && long(&d.Samples[1]) {
		d.Samples = d.Samples[1:]
	}
	if long(&d.Samples[0]) {
		c.judgeDrought(&d.Samples[0], previous)
	}
}

// judgeDrought reports the tasks that have been free since before first, but for
// as many as lost claims can be holding. Those are undecided.
func (c *Checker) judgeDrought(first *poll, middle trailEntry) {
	from := first.Call.Record.Start
	overdue := c.takeOverdue(from)
	lost := &c.Ambient.Blind.Lapses
	// A lost claim soon gives its task back, so the latest to go missing are excused.
	split := len(overdue) - min(lost.holding(from), len(overdue))
	excused := overdue[split:]
	for _, t := range overdue[:split] {
		found := c.explainDrought(t, first, middle, excused)
		t.Stuck = true
		c.find(t, c.Drought.Last.Call, found)
		c.rest(t)
	}
	for _, t := range excused {
		if !t.Overdue {
			t.Overdue = true
			c.Findings.Undecided[c.unofferedBreaks(t)]++
		}
		// They come up together next time, since only together do they outnumber the claims.
		c.ripening.push(from, uint64(t.ID), t)
	}
}

// takeOverdue removes from the queue the tasks that have been free since before
// a time, and returns them with the longest free first.
func (c *Checker) takeOverdue(from time.Duration) (overdue []*task) {
	for c.ripening.due(from) {
		t := c.ripening.remove(0)
		c.catchUp(t)
		switch free := max(c.freeFrom(t), t.Locked); {
		case t.Sealed && !c.promised.StaleAccepted:
			// A violation may have blurred its states, but an answer showed it finished.
		case free < from:
			overdue = append(overdue, t)
			continue
		case free != forever:
			c.ripening.push(free, uint64(t.ID), t)
		}
		c.rest(t)
	}
	slices.SortStableFunc(overdue, func(a, b *task) int { return cmp.Compare(c.freeFrom(a), c.freeFrom(b)) })
	return overdue
}

func (c *Checker) unofferedBreaks(t *task) kind {
	if !t.Granted && c.lacks(fabric.OpGet) {
		// With no way to read it, a task that never shows is as good as gone.
		return conserved
	}
	return reclaimable
}

func (c *Checker) explainDrought(t *task, first *poll, middle trailEntry, excused []*task) account {
	last, free := &c.Drought.Last, max(c.freeFrom(t), t.Locked)
	if len(excused) == 0 {
		free = max(free, c.Ambient.Blind.Lapses.last())
	}
	found := account{kind: c.unofferedBreaks(t), from: free, to: last.Call.Record.Start, polls: []trailEntry{first.Call, middle}, others: excused}
	found.sentence = fmt.Sprintf(
		"%s was free from %s, but at least %d claims between %s and %s found nothing, and offer_within is %s.",
		t.name(), seconds(free), last.Count-first.Count+1, seconds(first.Call.Record.Start), seconds(last.Call.Record.End), seconds(c.offerLimit()))
	if len(excused) > 0 {
		found.sentence += " " + tooFewClaims(len(excused), len(excused))
	}
	return found
}
