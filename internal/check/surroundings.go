package check

import (
	"slices"

	"github.com/leasesoak/leasesoak/internal/history"
)

// maxBystanders is how many unnamed claims by other agents a witness shows in full.
const maxBystanders = 8

// surroundings returns the events and unnamed claims that may bear on a task's
// records, which are sorted by start.
func (c *Checker) surroundings(records []history.Record) []history.Record {
	from := records[0].Start
	var around, bystanders []history.Record
	for _, unnamed := range c.Ambient.Unnamed {
		r := unnamed.Record
		involved := r.Agent == 0 || slices.ContainsFunc(records, func(own history.Record) bool { return own.Agent == r.Agent })
		switch {
		case r.Event == history.Disconnect:
			if involved && r.End >= from {
				around = append(around, r)
			}
		case plus(unnamed.Due, c.Ambient.Faulted) < from || c.reachOf(&r) < from:
		case involved:
			around = append(around, r)
		default:
			bystanders = append(bystanders, r)
		}
	}
	around = append(around, representatives(bystanders, records)...)
	// A fault before the first record may have prolonged one of those claims.
	earliest := from
	for i := range around {
		earliest = min(earliest, around[i].Start)
	}
	for _, event := range c.Ambient.Events {
		if r := event.Record; r.End >= from || r.Event != history.Gap && r.End >= earliest {
			around = append(around, r)
		}
	}
	return around
}

// representatives picks, of many unnamed claims, the first and the last before
// the end of each record: the others can excuse nothing more.
func representatives(claims, records []history.Record) []history.Record {
	if len(claims) <= maxBystanders {
		return claims
	}
	picked := claims[:1:1]
	for i := 1; i < len(claims); i++ {
		if slices.ContainsFunc(records, func(r history.Record) bool {
			return claims[i].Start <= r.End && (i+1 == len(claims) || claims[i+1].Start > r.End)
		}) {
			picked = append(picked, claims[i])
		}
	}
	return picked
}
