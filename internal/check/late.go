package check

import (
	"maps"
	"slices"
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
	doubtFrom := forever
	for i := range c.Late {
		switch r := &c.Late[i]; {
		case r.Event == history.Work, r.Event == history.Settle, r.Event == history.Disconnect && !c.promised.DisconnectDrops:
		case r.Event != history.NoEvent:
			c.Findings.void(r.Start, func(*finding) bool { return true })
			c.note(r)
			c.note(&history.Record{Event: history.Gap, Start: r.Start, End: c.Now})
			doubtFrom = min(doubtFrom, r.Start)
		case claimsUnnamed(r):
			c.Findings.void(r.Start, func(f *finding) bool { return f.Inferred >= r.Start || f.Agent == r.Agent })
			c.noteBlindClaim(r)
			doubtFrom = min(doubtFrom, r.Start)
		case r.Task != 0 && r.Outcome != fabric.Failed:
			c.Findings.void(r.Start, func(f *finding) bool { return f.Task == r.Task || f.Crowded })
			c.admitLateCall(r)
		}
	}
	c.Late = nil
	if doubtFrom != forever {
		c.doubtAll(doubtFrom)
	}
}

// doubtAll gives up what was inferred of any task from a time on.
func (c *Checker) doubtAll(from time.Duration) {
	for _, id := range slices.Sorted(maps.Keys(c.Tasks.Live)) {
		if t := c.Tasks.Live[id]; t.Seen >= from {
			c.doubt(t)
		}
	}
}

// doubt makes a task's state unknown, unless an answer showed it finished.
func (c *Checker) doubt(t *task) {
	c.weakenAll(t)
	if !t.Sealed || c.promised.StaleAccepted || !phasesOf(t.States).allFinished() {
		t.States, t.Trail.Lost = c.anyStates(c.Now), max(t.Trail.Lost, c.Now)
	}
	t.Judged, t.AnyClaimant, t.Quote, t.Excuse = true, true, nil, nil
	c.unwatch(t)
}

func (c *Checker) admitLateCall(r *history.Record) {
	t := c.touch(r)
	c.doubt(t)
	t.Exists = t.Exists || r.Outcome == fabric.OK && r.Status != fabric.StatusMissing
	if changes(r) && (r.Outcome == fabric.Unknown || r.End >= c.Now) {
		k := c.newCall(r, t)
		k.Due = c.lifetimeEnd(r)
		c.log(t, &k.Record, k.Number)
		c.allow(t, k)
	}
	c.rest(t)
}
