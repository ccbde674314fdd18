package check

import (
	"slices"

	"github.com/leasesoak/leasesoak/internal/history"
)

// maxBystanders is how many unnamed claims by other agents a witness shows in full.
const maxBystanders = 8

// surroundings returns the events and unnamed claims that may bear on a task's
// records, which are sorted by start. It leaves no claim out if their number matters.
func (c *Checker) surroundings(records []trailEntry, everyClaim bool) []trailEntry {
	from := records[0].Record.Start
	var around, bystanders []trailEntry
	var disconnected []history.AgentID
	for _, unnamed := range slices.Backward(c.Ambient.Unnamed) {
		r := &unnamed.Entry.Record
		involved := r.Agent == 0 || slices.ContainsFunc(records, func(e trailEntry) bool { return e.Record.Agent == r.Agent || e.Record.Holder == r.Agent })
		switch {
		case r.Event == history.Disconnect:
			// A lease from before the first record may end by an earlier disconnect.
			if involved && (r.End >= from || !slices.Contains(disconnected, r.Agent)) {
				around = append(around, unnamed.Entry)
			}
			if involved && r.End < from {
				disconnected = append(disconnected, r.Agent)
			}
		case plus(unnamed.Due, c.Ambient.Faulted) < from || c.reachOf(r) < from:
		case involved || everyClaim:
			around = append(around, unnamed.Entry)
		default:
			bystanders = append(bystanders, unnamed.Entry)
		}
	}
	slices.Reverse(bystanders)
	around = append(around, representatives(bystanders, records)...)
	// A fault before the first record may have prolonged one of those claims.
	earliest := from
	for i := range around {
		earliest = min(earliest, around[i].Record.Start)
	}
	for _, event := range c.Ambient.Events {
		if r := &event.Entry.Record; r.End >= from || r.Event != history.Gap && r.End >= earliest {
			around = append(around, event.Entry)
		}
	}
	return around
}

// representatives picks, of many unnamed claims, the first and the last before
// the end of each record: the others can excuse nothing more.
func representatives(claims, records []trailEntry) []trailEntry {
	if len(claims) <= maxBystanders {
		return claims
	}
	picked := claims[:1:1]
	for i := 1; i < len(claims); i++ {
		if slices.ContainsFunc(records, func(e trailEntry) bool {
			return claims[i].Record.Start <= e.Record.End && (i+1 == len(claims) || claims[i+1].Record.Start > e.Record.End)
		}) {
			picked = append(picked, claims[i])
		}
	}
	return picked
}
