package witness

import (
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// maxBystanders is how many lost claims by other agents a witness shows in full.
const maxBystanders = 8

// around returns the events and lost claims that may bear on a task's
// records, which are sorted by start. With everyClaim it leaves out none for being another agent's.
func (n *Notes) around(records []Entry, everyClaim bool) []Entry {
	from := records[0].Record.Start
	var around, bystanders []Entry
	var disconnected []history.AgentID
	for _, note := range slices.Backward(n.Taskless) {
		r := &note.Entry.Record
		involved := everyClaim || r.Agent == 0 || slices.ContainsFunc(records, func(e Entry) bool { return e.Record.Agent == r.Agent || e.Record.Holder == r.Agent })
		switch {
		case r.Event == history.Disconnect:
			// A lease from before the first record may end by an earlier disconnect.
			if involved && (r.End >= from || !slices.Contains(disconnected, r.Agent)) {
				around = append(around, note.Entry)
			}
			if involved && r.End < from {
				disconnected = append(disconnected, r.Agent)
			}
		case model.Plus(note.Due, n.Model.Around.FaultTotal) < from || n.lastEffect(r) < from:
		case involved:
			around = append(around, note.Entry)
		default:
			bystanders = append(bystanders, note.Entry)
		}
	}
	slices.Reverse(bystanders)
	around = append(around, representatives(bystanders, records)...)
	// A fault before the first record may have prolonged one of those claims.
	earliest := from
	for i := range around {
		earliest = min(earliest, around[i].Record.Start)
	}
	// However long ago the last fault was, it may have undone a complete from before the first record.
	needsFault := n.Model.Promised.Duplicates == fabric.DuplicatesAfterFault
	for _, event := range slices.Backward(n.Events) {
		if r := &event.Entry.Record; r.Event == history.Clock {
			if model.Plus(r.End, r.By.Abs()) >= earliest {
				around = append(around, event.Entry)
			}
		} else if r.End >= from || r.Event != history.Gap && (r.End >= earliest || needsFault) {
			around, needsFault = append(around, event.Entry), needsFault && r.Event == history.Gap
		}
	}
	return around
}

// representatives picks, of many lost claims, the first and the last before
// the end of each record: the others can excuse nothing more.
func representatives(claims, records []Entry) []Entry {
	if len(claims) <= maxBystanders {
		return claims
	}
	picked := claims[:1:1]
	for i := 1; i < len(claims); i++ {
		if slices.ContainsFunc(records, func(e Entry) bool {
			return claims[i].Record.Start <= e.Record.End && (i+1 == len(claims) || claims[i+1].Record.Start > e.Record.End)
		}) {
			picked = append(picked, claims[i])
		}
	}
	return picked
}
