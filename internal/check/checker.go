package check

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Checker judges a history as it arrives. It is not safe for concurrent use.
type Checker struct {
	memory
	promised fabric.Guarantees
	// grace is how long after its deadline a lease may still be found live.
	grace time.Duration
	// agenda holds the calls in flight by their end, and ripening the tasks by
	// the time from which they must be free.
	agenda   queue[*call]
	ripening queue[*task]
	// reachable and kept are scratch space.
	reachable, kept stateSet
	spareCalls      []*call
	spareTasks      []*task
	onReclaim       func(at, waited time.Duration)
	// trial marks a checker that only replays a candidate witness.
	trial bool
}

// memory is all that a checkpoint must hold, beside the agenda.
type memory struct {
	Header history.Header
	// Now is the time being judged, and Reached the time before which no
	// record may start.
	Now, Reached time.Duration
	Sequence     uint64
	Calls        uint64
	LongestLease time.Duration
	Tasks        registry
	Ambient      ambient
	Drought      drought
	Findings     findings
	Clock        targetClock
	Answers      answers
	// LastPoll is the latest start of an answered claim_next.
	LastPoll time.Duration
	// Unpolled counts the tasks finished since the last empty claim_next.
	Unpolled uint64
	Late     []history.Record
}

// New returns a checker for the history that header opens.
func New(header history.Header) *Checker {
	header.Offers = slices.Clone(header.Offers)
	return withMemory(memory{
		Header: header, Now: never, Reached: never, LastPoll: never,
		Tasks: newRegistry(), Ambient: newAmbient(), Drought: drought{Granted: never},
		Findings: newFindings(), Clock: targetClock{Stepped: never},
	})
}

func withMemory(m memory) *Checker {
	promised := m.Header.Guarantees
	return &Checker{memory: m, promised: promised, grace: plus(promised.ExpirySlack, promised.Tolerance)}
}

// Add takes the next record, in order of Start, and keeps no pointer to it. A
// record that starts before an earlier one is late: it voids the findings that
// it could explain.
func (c *Checker) Add(r *history.Record) {
	if r.Event == history.NoEvent {
		c.Calls++
	}
	if r.Answer != "" {
		c.Answers.count(r)
	}
	if r.Start < c.Reached {
		c.postpone(r)
		return
	}
	c.Advance(r.Start)
	c.Now = r.Start
	if len(c.Late) > 0 {
		c.admitLate()
	}
	if r.Event == history.NoEvent {
		c.begin(r)
	} else {
		c.note(r)
	}
}

// Advance promises that no record will start before watermark, so that the
// calls which ended before it can be judged.
func (c *Checker) Advance(watermark time.Duration) {
	// Strictly before: calls that touch at one instant may come in either order.
	for c.agenda.due(watermark) {
		c.Now = c.agenda[0].at
		c.end(c.agenda.remove(0))
	}
	c.Reached = max(c.Reached, watermark)
}

// Finish ends the history and judges what is pending.
func (c *Checker) Finish() {
	c.Advance(forever)
	c.admitLate()
}

// OnReclaim sets a function to call when a task is granted after a lease
// lapsed, with the time from the expiry to that grant.
func (c *Checker) OnReclaim(report func(at, waited time.Duration)) { c.onReclaim = report }

func (c *Checker) lacks(op fabric.Op) bool { return !c.Header.Has(op) }

// begin takes a call at its start.
func (c *Checker) begin(r *history.Record) {
	c.LongestLease = max(c.LongestLease, r.Lease)
	if c.promised.DisconnectDrops && (r.Outcome == fabric.Unknown || r.Outcome == fabric.Failed) {
		// Either may be a broken connection.
		c.noteDisconnect(&history.Record{Event: history.Disconnect, Agent: r.Agent, Start: r.Start, End: r.End, Names: r.Names})
	}
	switch {
	case r.Op == fabric.OpClaimNext && r.Outcome == fabric.Empty:
		c.schedule(c.newCall(r, nil), r.End)
	case claimsUnnamed(r):
		c.noteBlindClaim(r)
	case r.Task == 0:
	case changes(r):
		c.beginChange(c.touch(r), r)
	case observes(r):
		c.beginObservation(c.touch(r), r)
	}
}

// end judges a call at its end, or forgets an optional one whose time is up.
func (c *Checker) end(k *call) {
	t := k.task
	switch {
	case t == nil:
		c.endEmpty(k)
	case k.optional() && c.prolong(t, k):
		return
	default:
		t.Judged = true
		c.judge(t, k)
		t.pending--
		c.watch(t)
		c.rest(t)
	}
	c.spareCalls = append(c.spareCalls, k)
}
