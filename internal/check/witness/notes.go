// Package witness remembers recent records, and cuts them down to the few that
// prove a finding. It does not know what the finding is: its caller says whether
// a candidate still shows it.
package witness

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// A log that reaches maxLog is thinned to its newest keptChanges calls that
	// changed the task and keptOthers that did not, and a few landmarks.
	maxLog      = 64
	keptChanges = 24
	keptOthers  = 8
	// maxTaskless bounds each list of records that name no task.
	maxTaskless = model.MaxLostClaims
	maxHarmless = 256
)

// Entry is a record with its place in the order of arrival.
type Entry struct {
	Record history.Record
	Number uint64
}

// Notes holds the latest records that may bear on any task.
type Notes struct {
	Model *model.Model
	// Events are gaps, faults and restarts. Taskless are lost claims and disconnects.
	Events, Taskless []Note
	// Harmless are the disconnects from a fabric that promises to keep leases through them.
	Harmless []Note
}

// Note is one of those records.
type Note struct {
	Entry Entry
	// Due is the [model.Model.LifetimeEnd] of a lost claim.
	Due time.Duration
}

// Remember keeps a record that names no task.
func (n *Notes) Remember(entry Entry, due time.Duration) {
	list := &n.Events
	if event := entry.Record.Event; event == history.NoEvent || event == history.Disconnect {
		list = &n.Taskless
	}
	*list = append((*list)[max(len(*list)+1-maxTaskless, 0):], Note{entry, due})
}

// RememberHarmless keeps a disconnect that only a weaker guarantee would let matter.
func (n *Notes) RememberHarmless(r history.Record) {
	n.Harmless = append(n.Harmless[max(len(n.Harmless)+1-maxHarmless, 0):], Note{Entry: Entry{Record: r}})
}

// Log adds a record to a task's log.
func (n *Notes) Log(log *Log, t *model.Task, k *model.Call) {
	if len(log.briefs) == maxLog {
		n.thin(log, t)
	}
	log.add(&k.Record, k.Number)
}

// thin drops a log's older records, but for the calls still in a slot, the last
// grant, a create that may have had options, the call that finished the task and a read that showed it finished.
func (n *Notes) thin(log *Log, t *model.Task) {
	entries := log.Entries()
	var changed, others int
	var grant, finish, seenFinished bool
	for i := len(entries) - 1; i >= 0; i-- {
		r, keep := &entries[i].Record, true
		switch {
		case !seenFinished && r.Status.Finished():
			seenFinished = true
		case !model.Changes(r):
			others++
			keep = others <= keptOthers
		case r.Op == fabric.OpCreate && n.Model.CreateMatters:
		case !grant && model.Granted(r):
			grant = true
		case !finish && r.Outcome == fabric.OK && r.Op.Leaves().Finished():
			finish = true
		default:
			changed++
			if keep = changed <= keptChanges || t.Seats(entries[i].Number); !keep {
				log.LostUntil = max(log.LostUntil, n.lastEffect(r))
			}
		}
		if !keep {
			entries = slices.Delete(entries, i, i+1)
		}
	}
	log.Replace(entries)
}

// lastEffect bounds when a past call may have taken effect, by the faults remembered.
func (n *Notes) lastEffect(r *history.Record) time.Duration {
	if r.Outcome != fabric.Unknown {
		return r.End
	}
	promised := &n.Model.Promised
	last := max(r.End, model.Plus(r.Start, model.Plus(promised.Lifetime(), promised.Tolerance)))
	for i := range n.Events {
		if e := &n.Events[i].Entry.Record; e.Event != history.Gap && e.Event != history.Clock && e.Start <= last && e.End > r.Start {
			last = model.Plus(last, e.End-max(e.Start, r.Start))
		}
	}
	return last
}
