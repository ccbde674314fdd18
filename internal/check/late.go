package check

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// maxLate is how many late records wait for the next timely one.
const maxLate = 1 << 14

// postpone keeps a late record until the next timely one, so that what it voids
// does not depend on how far Advance had gone.
func (c *Checker) postpone(r *history.Record) {
	if len(c.Late) < maxLate {
		c.Late = append(c.Late, own(r))
		return
	}
	// So many are as good as a gap.
	last := &c.Late[maxLate-1]
	*last = history.Record{Event: history.Gap, Start: min(last.Start, r.Start), End: max(c.lateReach(last), c.lateReach(r))}
}

func (c *Checker) lateReach(r *history.Record) time.Duration {
	if r.Event == history.NoEvent && r.Outcome == fabric.Unknown {
		return max(r.End, plus(r.Start, c.promised.Lifetime()))
	}
	return r.End
}

func (c *Checker) admitLate() {
	for i := range c.Late {
		switch r := &c.Late[i]; {
		case r.Event != history.NoEvent:
			c.admitLateEvent(r)
		case claimsUnnamed(r):
			c.Findings.void(r.Start, func(f *finding) bool { return f.Blind || f.Agent == r.Agent && f.Agent != 0 })
			c.noteBlindClaim(r)
		case r.Task != 0 && r.Outcome != fabric.Failed:
			c.Findings.void(r.Start, func(f *finding) bool { return f.Task == r.Task })
			c.admitLateCall(r)
		}
	}
	c.Late = nil
}

// admitLateEvent treats an event that could have excused anything as a gap.
func (c *Checker) admitLateEvent(r *history.Record) {
	if r.Event == history.Work || r.Event == history.Settle || r.Event == history.Disconnect && !c.promised.DisconnectDrops {
		return
	}
	c.Findings.void(r.Start, func(*finding) bool { return true })
	c.note(&history.Record{Event: history.Gap, Start: r.Start, End: c.Now})
	c.note(r)
}

func (c *Checker) admitLateCall(r *history.Record) {
	t := c.touch(r)
	c.weakenAll(t)
	if !phasesOf(t.States).allFinished() {
		t.States = c.anyStates(c.Now)
	}
	t.Judged, t.AnyClaimant, t.Quote, t.Trail.Lost = true, true, nil, max(t.Trail.Lost, c.Now)
	t.Exists = t.Exists || r.Outcome == fabric.OK && r.Status != fabric.StatusMissing
	if changes(r) && (r.Outcome == fabric.Unknown || r.End >= c.Now) {
		k := c.newCall(r, t)
		k.Due = c.lifetimeEnd(r)
		c.log(t, &k.Record, k.Number)
		c.allow(t, k)
	}
	c.watch(t)
	c.rest(t)
}
