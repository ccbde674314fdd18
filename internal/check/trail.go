package check

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// A trail that reaches maxTrail is thinned to its newest keptChanges calls
	// that changed the task and keptOthers that did not, and a few landmarks.
	maxTrail    = 64
	keptChanges = 24
	keptOthers  = 8
	// maxContext bounds each list of records that name no task.
	maxContext = 1024
)

// trail is the recent records of a task, from which a witness is made.
type trail struct {
	Entries []trailEntry
	// Lost is the time until which calls that are not in Entries may have
	// changed the task.
	Lost time.Duration
	// Whole says that the task did not exist before its first record.
	Whole bool
	// Recalled is the phase in which the task had been retired, if finished.
	Recalled phase
}

// trailEntry is a record with its place in the order of arrival.
type trailEntry struct {
	Record history.Record
	Number uint64
}

// context is a record that may bear on any task.
type context struct {
	Entry trailEntry
	// Due is as in [call], for a claim.
	Due time.Duration
}

func (c *Checker) remember(list *[]context, r *history.Record, due time.Duration) {
	c.Sequence++
	*list = append((*list)[max(len(*list)+1-maxContext, 0):], context{trailEntry{own(r), c.Sequence}, due})
}

func (c *Checker) log(t *task, r *history.Record, number uint64) {
	if c.trial {
		return
	}
	switch len(t.Trail.Entries) {
	case 0:
		// Enough for a create, a claim and a complete.
		t.Trail.Entries = slices.Grow(t.Trail.Entries, 3)
	case maxTrail:
		c.thin(t)
	}
	t.Trail.Entries = append(t.Trail.Entries, trailEntry{*r, number})
}

// thin drops a trail's older records, but for the calls still in a slot, the
// last grant, the call that finished the task and a read that showed it finished.
func (c *Checker) thin(t *task) {
	var changed, others int
	var grant, finish, seenFinished bool
	entries := t.Trail.Entries
	for i := len(entries) - 1; i >= 0; i-- {
		r := &entries[i].Record
		keep := slices.ContainsFunc(t.slots[:], func(k *call) bool { return k != nil && k.Number == entries[i].Number })
		switch {
		case !seenFinished && (r.Status == fabric.StatusCompleted || r.Status == fabric.StatusInvalidated):
			seenFinished, keep = true, true
		case !changes(r):
			others++
			keep = others <= keptOthers
		case !grant && granted(r):
			grant, keep = true, true
		case !finish && r.Outcome == fabric.OK && (r.Op == fabric.OpComplete || r.Op == fabric.OpInvalidate):
			finish, keep = true, true
		default:
			changed++
			if keep = keep || changed <= keptChanges; !keep {
				t.Trail.Lost = max(t.Trail.Lost, c.reachOf(r))
			}
		}
		if !keep {
			entries = slices.Delete(entries, i, i+1)
		}
	}
	t.Trail.Entries = entries
}

// reachOf bounds when a past call may have taken effect, by the faults remembered.
func (c *Checker) reachOf(r *history.Record) time.Duration {
	if r.Outcome != fabric.Unknown {
		return r.End
	}
	reach := max(r.End, plus(r.Start, plus(c.promised.Lifetime(), c.promised.Tolerance)))
	for i := range c.Ambient.Events {
		if e := &c.Ambient.Events[i].Entry.Record; e.Event != history.Gap && e.Start <= reach && e.End > r.Start {
			reach = plus(reach, e.End-max(e.Start, r.Start))
		}
	}
	return reach
}
