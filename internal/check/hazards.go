package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

const maxWorks = 8

// judgeExcuses reports a call that, in every possible order, was accepted only
// because the fabric does not promise to refuse it.
func (c *Checker) judgeExcuses(t *task, k *call) {
	bit := uint8(k.bit())
	hazard, why := staleAccepted, "it no longer held the lease"
	for i := range t.States {
		s := &t.States[i]
		if s.Excused&bit == 0 {
			return
		}
		if s.Stale&bit == 0 {
			hazard, why = lateAccepted, "its lease had lapsed"
		}
	}
	c.find(t, k.entry(), account{kind: hazard, from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"The %s of %s by %s was accepted between %s and %s, although %s.",
		k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(k.End), why)})
}

// work is an agent's work on a task that has not yet been found to be a repeat.
type work struct {
	Agent history.AgentID
	Name  string
	End   time.Duration
	// After is the time after which a grant is later than the worker's own.
	After time.Duration
	// Counted keeps one stretch of work from being two findings.
	Counted bool
}

func (c *Checker) noteWork(r *history.Record) {
	t := c.touch(r)
	c.Sequence++
	c.log(t, new(own(r)), c.Sequence)
	t.Works = slices.DeleteFunc(t.Works, func(w work) bool { return w.End <= plus(c.Now, c.promised.Tolerance) })
	mine := work{Agent: r.Agent, Name: r.AgentName(), End: r.End, After: r.Start}
	for _, past := range t.Claimants {
		if past.Agent == r.Agent {
			mine.After = past.End
		}
	}
	for i := range t.Works {
		if other := &t.Works[i]; other.Agent != r.Agent && !mine.Counted {
			mine.Counted = true
			if !other.Counted {
				other.Counted = true
				c.find(t, trailEntry{*r, c.Sequence}, account{kind: workTwice, from: r.Start, to: min(r.End, other.End), sentence: fmt.Sprintf(
					"%s and %s both worked on %s from %s to %s.", other.Name, mine.Name, t.name(), seconds(r.Start), seconds(min(r.End, other.End)))})
			}
		}
	}
	for _, rival := range t.Claimants {
		c.judgeWork(t, &mine, &rival, r)
	}
	if len(t.Works) < maxWorks {
		t.Works = append(t.Works, mine)
	}
	c.rest(t)
}

// judgeWorks holds a task's newest claim against the work that goes on.
func (c *Checker) judgeWorks(t *task, r *history.Record) {
	for i := range t.Works {
		c.judgeWork(t, &t.Works[i], &t.Claimants[len(t.Claimants)-1], r)
	}
}

func (c *Checker) judgeWork(t *task, w *work, rival *claimant, r *history.Record) {
	if w.Counted || !rival.Answered || rival.Agent == w.Agent || rival.Start <= w.After || plus(rival.End, c.promised.Tolerance) >= w.End {
		return
	}
	w.Counted = true
	name := r.AgentName()
	if rival.Agent != r.Agent {
		name = t.nameOf(rival.Agent)
	}
	c.find(t, trailEntry{*r, c.Sequence}, account{kind: workTwice, from: rival.End, to: w.End, sentence: fmt.Sprintf(
		"%s worked on %s until %s, although it had been granted to %s by %s.",
		w.Name, t.name(), seconds(w.End), name, seconds(rival.End))})
}
