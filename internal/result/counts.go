package result

import (
	"slices"

	"github.com/leasesoak/leasesoak/internal/check"
)

// AddCounts adds to a sum the counts of another history.
func AddCounts(sum *check.Report, r check.Report) {
	sum.Calls += r.Calls
	sum.Tasks += r.Tasks
	sum.ViolatingTasks += r.ViolatingTasks
	sum.Voided += r.Voided
	for i, invariant := range r.Invariants {
		if i == len(sum.Invariants) {
			sum.Invariants = append(sum.Invariants, check.Invariant{Name: invariant.Name, NotApplicable: invariant.NotApplicable})
		}
		into := &sum.Invariants[i]
		into.Add(invariant)
		// A history without a call does not show what applies.
		if r.Calls > 0 && (invariant.NotApplicable == "" || sum.Calls == r.Calls) {
			into.NotApplicable = invariant.NotApplicable
		}
	}
	for _, hazard := range r.Hazards {
		if i := slices.IndexFunc(sum.Hazards, func(h check.Hazard) bool { return h.Name == hazard.Name }); i >= 0 {
			sum.Hazards[i].Count += hazard.Count
		} else {
			sum.Hazards = append(sum.Hazards, hazard)
		}
	}
}
