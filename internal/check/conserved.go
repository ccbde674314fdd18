// Conserved: an acknowledged task does not vanish before it is finished, and
// none appears that nobody created, or that still waits to be admitted.

package check

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var conservedRule = invariant{
	name:          "conserved",
	promise:       "no task is lost or invented",
	advice:        "create tasks and claim or read them: raise the rate above zero, or raise audit in the mix",
	notApplicable: func(h *history.Header) string { return unless(!h.Has(fabric.OpCreate), "the tasks are a fixed list") },
	blames: func(s suspect) bool {
		if s.role == fabric.RoleRead {
			return s.call.Status == fabric.StatusMissing || s.may.Only(fabric.StatusMissing)
		}
		return s.changed() && (s.may.Has(fabric.StatusMissing) || s.may.Has(fabric.StatusProposed))
	},
	explain: func(_ *Checker, t *task, k *model.Call) account {
		answer, truth, reads := "succeeded", "nobody had created it", k.Op.Role() == fabric.RoleRead
		if reads {
			answer = "found it " + k.Status.String()
		}
		switch {
		case reads && k.Status == fabric.StatusMissing:
			truth = "it had been acknowledged and was not finished"
		case t.Statuses().Has(fabric.StatusProposed):
			truth = "nobody had admitted it"
		}
		return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
			"The %s of %s by %s %s between %s and %s, but %s.",
			k.Op, t.name(), k.AgentName(), answer, seconds(k.Start), seconds(k.End), truth)}
	},
}
