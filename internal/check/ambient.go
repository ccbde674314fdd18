package check

import (
	"cmp"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// ambient is what may affect any task without naming it. Each kind is kept as
// the time until which it lasts, and is applied to a task only when that task is
// next looked at, so that its cost does not grow with the live tasks.
type ambient struct {
	Gap time.Duration
	// Fault is the end of the last fault or restart, and Faulted their total
	// length. A time less the Faulted before it is quiet time.
	Fault, Faulted time.Duration
	// Until Drop a lease may end early.
	Drop time.Duration
	// Stalls are the latest spans in which a lease may have started afresh, or
	// a sweep have been held up.
	Stalls []span
	Blind  blindClaims
	// Disconnected holds the end of each agent's last disconnect.
	Disconnected agentTimes
	// Until is the end of all that can change a task's state, and Blocked of
	// all that can keep any number of tasks from claimers.
	Until, Blocked time.Duration
	// Events and Unnamed are the latest records behind all this, for witnesses.
	Events, Unnamed []context
}

const maxStalls = 16

type span struct{ Start, End time.Duration }

// blindClaims sums up the claims that may have taken a task without naming it.
type blindClaims struct {
	// From and Until span the latest unbroken run of their lifetimes, and
	// Before is the end of the run before it.
	From, Until, Before time.Duration
	// End is when the last of them was given up on.
	End               time.Duration
	Shortest, Longest time.Duration
	// Due holds the end of each agent's last such claim, in quiet time.
	Due agentTimes
	// Lapses counts them, and Excused lists the tasks that need one to explain an answer.
	Lapses  lapses
	Excused []history.TaskID
}

func newAmbient() ambient {
	return ambient{
		Gap: never, Fault: never, Drop: never, Until: never, Blocked: never,
		Blind:        blindClaims{Until: never, Before: never, End: never, Shortest: forever, Due: newAgentTimes(), Lapses: lapses{Uncounted: never}},
		Disconnected: newAgentTimes(),
	}
}

// note takes an event at its start.
func (c *Checker) note(r *history.Record) {
	switch r.Event {
	case history.Gap:
		c.Ambient.Gap = max(c.Ambient.Gap, r.End)
		c.noteEvent(r)
	case history.Fault, history.Restart:
		c.noteFault(r)
		c.noteEvent(r)
	case history.Disconnect:
		if c.promised.DisconnectDrops {
			c.noteDisconnect(r)
		}
	case history.Work:
		if r.Task != 0 {
			c.noteWork(r)
		}
	case history.Settle, history.NoEvent:
	}
}

func (c *Checker) noteFault(r *history.Record) {
	a := &c.Ambient
	if added := r.End - max(c.Now, a.Fault); added > 0 {
		a.Fault, a.Faulted = r.End, plus(a.Faulted, added)
		if a.Blind.Until >= c.Now {
			a.Blind.Until = plus(a.Blind.Until, added)
		}
		c.delayLapses(r.End, added)
	}
	// A fault may break connections, cause an election or pause a sweeper.
	if c.promised.DisconnectDrops || r.Event == history.Restart && c.promised.OnRestart == fabric.RestartDrops {
		a.Drop = max(a.Drop, r.End)
	}
	if c.promised.OnRestart == fabric.RestartRefills || c.promised.ExpirySlack > 0 {
		a.stall(r.Start, r.End)
	}
}

func (a *ambient) stall(start, end time.Duration) {
	if last := len(a.Stalls) - 1; last >= 0 && start <= a.Stalls[last].End {
		a.Stalls[last].End = max(a.Stalls[last].End, end)
		return
	}
	if len(a.Stalls) == maxStalls {
		a.Stalls[1].Start = a.Stalls[0].Start
		a.Stalls = a.Stalls[1:]
	}
	a.Stalls = append(a.Stalls, span{start, end})
}

func (c *Checker) noteEvent(r *history.Record) {
	c.remember(&c.Ambient.Events, r, 0)
	c.Ambient.sum()
}

func (a *ambient) sum() {
	events := max(a.Gap, a.Drop)
	if len(a.Stalls) > 0 {
		events = max(events, a.Stalls[len(a.Stalls)-1].End)
	}
	a.Until, a.Blocked = max(events, a.Blind.Until), max(events, a.Fault)
}

func (c *Checker) noteDisconnect(r *history.Record) {
	c.Ambient.Disconnected.raise(r.Agent, r.End)
	c.remember(&c.Ambient.Unnamed, r, 0)
}

// lifetimeEnd returns, in quiet time, when an unknown call that starts now can
// no longer take effect.
func (c *Checker) lifetimeEnd(r *history.Record) time.Duration {
	a := &c.Ambient
	lifetime := plus(c.promised.Lifetime(), c.promised.Tolerance)
	return minus(max(plus(max(c.Now, a.Fault), lifetime), r.End), a.Faulted)
}

func (c *Checker) noteBlindClaim(r *history.Record) {
	a, due := &c.Ambient, c.lifetimeEnd(r)
	if a.Blind.Until < c.Now {
		a.Blind.From, a.Blind.Before = r.Start, a.Blind.Until
	}
	a.Blind.From, a.Blind.Until = min(a.Blind.From, r.Start), max(a.Blind.Until, plus(due, a.Faulted))
	a.Blind.Shortest, a.Blind.Longest = min(a.Blind.Shortest, r.Lease), max(a.Blind.Longest, r.Lease)
	a.Blind.End = max(a.Blind.End, r.End)
	a.Blind.Due.raise(r.Agent, due)
	a.Blind.Lapses.add(plus(plus(plus(due, a.Faulted), cmp.Or(r.Lease, forever)), c.grace))
	c.remember(&a.Unnamed, r, due)
	a.sum()
}

// blindReach is the last instant at which an agent may have taken a task unawares.
func (c *Checker) blindReach(agent history.AgentID) time.Duration {
	blind := &c.Ambient.Blind
	due := blind.Due.of(agent)
	if due == never {
		return never
	}
	return min(plus(due, c.Ambient.Faulted), blind.Until)
}
