package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// hazards lists what is risky, but was never promised against.
var hazards = [kindCount - invariantCount]struct{ name, explanation string }{
	staleAccepted - invariantCount:  {fabric.HazardStaleAccepted, "A past holder's call was accepted. It may have ended or renewed the lease of its successor."},
	lateAccepted - invariantCount:   {fabric.HazardLateAccepted, "A holder's call was accepted after its lease had lapsed, when anyone could have claimed the task."},
	workTwice - invariantCount:      {fabric.HazardWorkTwice, "An agent went on working past its lease while another had the task, so the work may have been done twice."},
	overtaken - invariantCount:      {fabric.HazardOvertaken, "A task was granted while one of greater priority was free."},
	deliveredTwice - invariantCount: {fabric.HazardDeliveredTwice, "A task was granted again while it was held or finished, so its work must be safe to repeat."},
	jobDropped - invariantCount:     {fabric.HazardJobDropped, "A job went down with its consumer and never ran again, which the library does not promise to prevent."},
	clockMoved - invariantCount:     {fabric.HazardClockMoved, "A lease or a wait ended early or late because a wall clock was off, so two agents may have held one task. To forbid that, set clock: monotonic."},
}

// findExcused reports a call that, in every possible order, was accepted only
// because the fabric does not promise to refuse it.
func (c *Checker) findExcused(e *ending) {
	hazard, why, k := lateAccepted, "its lease had lapsed", e.call
	if k.Op.Role() == fabric.RoleGrant {
		hazard, why = deliveredTwice, "the task was not free"
	} else if e.Stale {
		hazard, why = staleAccepted, "it no longer held the lease"
	}
	c.find(hazard, e.task, k, account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"The %s of %s by %s was accepted between %s and %s, although %s.",
		k.Op, e.task.name(), k.AgentName(), seconds(k.Start), seconds(k.End), why)})
}

const maxWorks = 8

// workWatcher finds work on a task that overlaps another agent's work or grant.
type workWatcher struct{}

// work is a stretch of an agent's work on a task.
type work struct {
	agent history.AgentID
	name  string
	end   time.Duration
	// after is the time after which a grant is later than the worker's own.
	after time.Duration
	// counted keeps one stretch of work from being two findings.
	counted bool
}

func (workWatcher) ended(*Checker, *ending) {}
func (workWatcher) forget(*task)            {}

func (workWatcher) started(c *Checker, t *task, k *model.Call) {
	switch {
	case k.Event == history.Work:
		c.noteWork(t, k)
	case model.Granted(&k.Record):
		for i := range t.works {
			c.judgeWork(t, &t.works[i], &t.Claimants[len(t.Claimants)-1], k)
		}
	}
}

func (c *Checker) noteWork(t *task, k *model.Call) {
	t.works = slices.DeleteFunc(t.works, func(w work) bool { return w.end <= model.Plus(c.model.Now, c.model.Promised.Tolerance) })
	mine := work{agent: k.Agent, name: k.AgentName(), end: k.End, after: k.Start}
	for _, past := range t.Claimants {
		if past.Agent == k.Agent {
			mine.after = past.End
		}
	}
	if i := slices.IndexFunc(t.works, func(w work) bool { return w.agent != k.Agent }); i >= 0 {
		other := &t.works[i]
		if mine.counted = true; !other.counted {
			other.counted = true
			until := min(k.End, other.end)
			c.find(workTwice, t, k, account{from: k.Start, to: until, sentence: fmt.Sprintf(
				"%s and %s both worked on %s from %s to %s.", other.name, mine.name, t.name(), seconds(k.Start), seconds(until))})
		}
	}
	for _, rival := range t.Claimants {
		c.judgeWork(t, &mine, &rival, k)
	}
	if len(t.works) < maxWorks {
		t.works = append(t.works, mine)
	}
}

// judgeWork reports work that went on after a later grant to a rival.
func (c *Checker) judgeWork(t *task, w *work, rival *model.Claimant, k *model.Call) {
	if w.counted || !rival.Answered || rival.Agent == w.agent || rival.Start <= w.after || model.Plus(rival.End, c.model.Promised.Tolerance) >= w.end {
		return
	}
	w.counted = true
	name := k.AgentName()
	if rival.Agent != k.Agent {
		name = t.nameOf(rival.Agent)
	}
	c.find(workTwice, t, k, account{from: rival.End, to: w.end, sentence: fmt.Sprintf(
		"%s worked on %s until %s, although it had been granted to %s by %s.",
		w.name, t.name(), seconds(w.end), name, seconds(rival.End))})
}
