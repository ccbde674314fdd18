// Reclaimable: a task that must be free is not refused to a claim, and does not
// stay unoffered beyond offer_within while claimers find nothing. The second half
// spans tasks, and is watched in offers.go.

package check

import (
	"cmp"
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

var reclaimableRule = invariant{
	name:    "reclaimable",
	promise: "a free task can be claimed, and is offered",
	advice:  "let leases lapse and be claimed again: raise abandon in the mix, and run for several leases",
	notApplicable: func(h *history.Header) string {
		return cmp.Or(
			unless(h.Guarantees.OfferWithin == fabric.Unbounded && !h.Has(fabric.OpClaim), "offer_within is unbounded and the driver cannot claim by id"),
			unless(h.Guarantees.ExpirySlack == fabric.Unbounded && !h.Has(fabric.OpRelease), "expiry_slack is unbounded and the driver cannot release"))
	},
	untestedPart: func(c *Checker) string {
		return unless(c.coverage.overdue > 0, phrase.Count(c.coverage.overdue, "task")+" came later than offer_within, but among other grants, so it may have been a backlog")
	},
	blames: func(s suspect) bool { return s.refused(fabric.RoleGrant) },
	explain: func(c *Checker, t *task, k *model.Call) account {
		free := min(max(t.changed, t.First), k.Start)
		for i := range t.States {
			if s := &t.States[i]; s.Status == fabric.StatusClaimed {
				free = max(free, model.Plus(s.Latest, c.model.Promised.ExpirySlack))
			}
		}
		return account{from: free, to: k.Start, sentence: fmt.Sprintf(
			"The claim of %s by %s was sent at %s and refused, but the task had been free since %s.",
			t.name(), k.AgentName(), seconds(k.Start), seconds(free))}
	},
}
