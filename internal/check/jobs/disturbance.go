// A disturbed consumer may lose its leases, and may have fetched any job that was
// waiting. So a disturbance puts those jobs in doubt, and stops the idle clock.

package jobs

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// The causes of doubt, beside the events, which go by their own names.
const (
	causeFault     = "fault"
	causeGap       = "gap"
	causeLapse     = "lapse"
	causeHangUp    = "hang-up"
	causeDuplicate = "duplicate"
	// causeEarlier is for a job that has been judged once, or has been forgotten.
	causeEarlier = "earlier"
)

// keptEvents is how many disturbances are remembered for witnesses and reports.
const keptEvents = 1024

// consumer is one process of the library.
type consumer struct {
	// Open counts its executions.
	Open int
	// Live says that it has been seen to work, and Leaving that it has been told to end.
	Live, Leaving bool
	// It is disturbed until Until, for the reason Cause. It died at Killed.
	Until, Killed time.Duration
	Cause         string
}

func (t *Tracker) consumerOf(agent history.AgentID) *consumer {
	if t.consumers[agent] == nil {
		t.consumers[agent] = &consumer{Until: model.Never, Killed: model.Never}
	}
	return t.consumers[agent]
}

// troubleOf says what disturbs a consumer now, or is empty.
func (t *Tracker) troubleOf(c *consumer) string {
	switch {
	case c.Leaving || c.Until >= t.Now:
		return c.Cause
	case t.AllUntil >= t.Now:
		return t.Cause
	}
	return ""
}

// occupy changes a consumer's executions, and keeps the counts of live and full consumers.
func (t *Tracker) occupy(c *consumer, more int) {
	count := func(by int) {
		if c.Live {
			if t.Live += by; c.Open >= t.slots && !t.isLock {
				t.Full += by
			}
		}
	}
	count(-1)
	c.Open += more
	c.Live = !c.Leaving && (c.Live || more > 0)
	count(1)
}

func (t *Tracker) disturb(r *history.Record) {
	if r.Event == history.Disconnect || r.Event == history.Work {
		return
	}
	cause, until, fresh := r.Event.String(), t.disturbsUntil(r), t.remember(r)
	if r.Event == history.Clock {
		if t.promised.MonotonicClock {
			if fresh {
				t.effect(cause).Times++
			}
			return
		}
		// A consumer whose clock is off may take any other's jobs for lapsed.
		r = &history.Record{Event: r.Event, Start: r.Start, End: r.End, By: r.By}
	}
	dies := r.Event == history.Kill || r.Event == history.Crash
	// A pause or a restart cuts a consumer off once. Trouble that comes and goes may do so once in each lease.
	recurs := (r.Event == history.Fault || r.Event == history.Starve || r.Event == history.Clock) && r.End/t.lease != r.Start/t.lease
	deadly := r.Event != history.Term && (fresh || recurs)
	if fresh {
		t.effect(cause).Times++
	}
	if fresh && r.Event != history.Term {
		t.Disturbances++
	}
	if deadly {
		t.Deaths++
	}
	if r.Event != history.Term {
		t.DeadlyUntil = max(t.DeadlyUntil, until)
	}
	t.DisturbedUntil, t.IdleAtDisturbance, t.Cause = max(t.DisturbedUntil, until), t.Idle, cause
	if r.Agent == 0 {
		t.disturbAll(r, until)
	} else {
		c := t.consumerOf(r.Agent)
		if !c.Leaving || dies {
			c.Cause = cause
		}
		c.Until, c.Leaving = max(c.Until, until), c.Leaving || dies || r.Event == history.Term
		if t.occupy(c, 0); dies {
			c.Killed = r.End
		}
	}
	for _, j := range inOrder(t.watched) {
		t.disturbJob(j, r, deadly)
	}
	// A consumer that has gone is kept until its last requests must have been read.
	maps.DeleteFunc(t.consumers, func(_ history.AgentID, c *consumer) bool {
		return !c.Live && c.Open == 0 && model.Plus(c.Until, time.Minute) < t.Now
	})
}

// disturbsUntil gives a consumer a lease to get over an event, unless that ends it.
func (t *Tracker) disturbsUntil(r *history.Record) time.Duration {
	if r.Event == history.Kill || r.Event == history.Crash || r.Event == history.Term {
		return r.End
	}
	// What a clock that was ahead has timed comes that much too late.
	return model.Plus(r.End, t.lease+max(r.By, 0))
}

func (t *Tracker) disturbAll(r *history.Record, until time.Duration) {
	if t.AllUntil = max(t.AllUntil, until); r.Event == history.Starve || r.Event == history.Clock {
		return
	}
	// Consumers may take any time to reconnect, so they count as idle only once a new job has run.
	t.Newest, t.Backlog = 0, !t.isLock
	if t.listener.Pass(r); r.Event == history.Gap {
		t.GapEnd, t.Live, t.Full = max(t.GapEnd, r.End), 0, 0
		clear(t.consumers)
	} else {
		t.FaultEnd = max(t.FaultEnd, r.End)
	}
}

func (t *Tracker) disturbJob(j *job, r *history.Record, deadly bool) {
	struck := func(agent history.AgentID) bool { return r.Agent == 0 || r.Agent == agent }
	cause, doubted := r.Event.String(), j.Waiting || j.Acked != model.Never && struck(j.Ender)
	for i := range j.running {
		if e := &j.running[i]; struck(e.start.Agent) {
			if e.doubt, doubted = cmp.Or(e.doubt, cause), true; deadly {
				j.Deaths++
			}
		}
	}
	if doubted {
		t.doubt(j, cause)
	}
	if r.Event == history.Gap && len(j.running) > 0 {
		// Its end may never be reported.
		if j.running = nil; !j.finished(t) {
			t.beginWait(j, r, 0, 0)
		}
	}
	t.attend(j)
}

// remember keeps a disturbance, and reports whether it is a new one. A long one comes in slices.
func (t *Tracker) remember(r *history.Record) bool {
	for i := range slices.Backward(t.events) {
		if e := &t.events[i]; e.Event == r.Event && e.Agent == r.Agent && e.By == r.By && r.Start <= model.Plus(e.End, t.lease/4) {
			e.End = max(e.End, r.End)
			return false
		}
	}
	t.events = append(t.events[max(len(t.events)+1-keptEvents, 0):], *r)
	return true
}

// during returns the disturbances that were in force between two times.
func (t *Tracker) during(from, to time.Duration) []history.Record {
	return slices.DeleteFunc(slices.Clone(t.events), func(e history.Record) bool {
		return t.disturbsUntil(&e) < from || e.Start >= to
	})
}

// holdsSpend reports whether a consumer that fetched a job and lost it may have spent an attempt.
func (t *Tracker) holdsSpend() bool { return t.promised.AttemptsCount != fabric.CountFailures }
