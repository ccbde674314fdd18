package check

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// weakening is a guarantee with a weaker value than the one declared.
type weakening struct{ key, value string }

// weakenings lists the changes of one guarantee that real fabrics need, the mildest
// first. It leaves out those that only switch a rule off, since they explain anything.
func weakenings(g fabric.Guarantees, lease time.Duration) []weakening {
	list := []weakening{
		{"clock", "wall"}, {"renewal", "extend"}, {"renewal", "reset"}, {"late_holder", "accepted"}, {"holders", "shared"}, {"stale_holder", "accepted"},
		{"tokens", "opaque"}, {"reads", "stale"}, {"on_restart", "refills"}, {"on_restart", "drops"}, {"on_disconnect", "drops"},
		{"attempts_count", "mixed"}, {"duplicates", "after_fault"},
	}
	for _, more := range []time.Duration{lease / 100, lease / 20} {
		list = append(list, weakening{"tolerance", (g.Tolerance + more).String()})
	}
	for _, more := range []time.Duration{lease / 4, lease} {
		if g.ExpirySlack != fabric.Unbounded {
			list = append(list, weakening{"expiry_slack", (g.ExpirySlack + more).String()})
		}
	}
	// A limit on attempts comes last, since a low one explains any task that stays away.
	for attempts := 25; g.Attempts == 0 && attempts > 0; attempts-- {
		list = append(list, weakening{"attempts", strconv.Itoa(attempts)})
	}
	return list
}

// weakerGuarantee returns, as a scenario would set it, a guarantee under which the
// records break no invariant, or nothing.
func (c *Checker) weakerGuarantee(header history.Header, records []history.Record) string {
	if c.jobs != nil {
		return ""
	}
	for i := range c.notes.Harmless {
		records = append(records, c.notes.Harmless[i].Entry.Record)
	}
	slices.SortStableFunc(records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
	for _, weaker := range weakenings(header.Guarantees, c.model.LongestLease) {
		counts := []fabric.Counting{header.Guarantees.AttemptsCount}
		if weaker.key == "attempts" {
			counts = append(counts, fabric.CountGrants)
		}
		for i, count := range counts {
			changed := header
			changed.Guarantees.AttemptsCount = count
			if changed.Guarantees.Set(weaker.key, weaker.value) != nil || changed.Guarantees == header.Guarantees || len(replay(changed, records).violations) > 0 {
				continue
			}
			return weaker.key + ": " + weaker.value + unless(i > 0, ", attempts_count: grants")
		}
	}
	return ""
}
