// Exclusive: a task is not granted while another lease on it must still be
// live, in whichever order the two grants took effect.

package check

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// unlessDuplicated says why a second grant cannot be a violation.
func unlessDuplicated(h *history.Header) string {
	return unless(h.Guarantees.Duplicates == fabric.DuplicatesAllowed, "the fabric may deliver a task twice")
}

var exclusiveRule = invariant{
	name:          "exclusive",
	promise:       "one live lease on a task at a time",
	advice:        "have agents claim while others hold: use more agents than there are tasks (or fewer, if they wait for connections), give the work some time, or raise audit in the mix",
	notApplicable: unlessDuplicated,
	untestedPart: func(c *Checker) string {
		return unless(c.header.Has(fabric.OpHeartbeat) && !c.coverage.outlasted, "nobody claimed while a lease was alive only by its renewal")
	},
	blames: func(s suspect) bool {
		return s.succeeded(fabric.RoleGrant) && s.may.Has(fabric.StatusClaimed)
	},
	explain: func(_ *Checker, t *task, k *model.Call) account {
		s := t.SoonestLease()
		return account{from: k.Start, to: s.Earliest, sentence: fmt.Sprintf(
			"%s was granted %s between %s and %s, but the lease of %s could not end before %s.",
			k.AgentName(), t.name(), seconds(k.Start), seconds(k.End), t.nameOf(s.Holder), seconds(s.Earliest))}
	},
}

// coverRenewal takes a claim that tested the rule. Until a lease's first deadline, a heartbeat that does nothing would not show.
func (v *coverage) coverRenewal(firstExpiry, claimed time.Duration) {
	v.outlasted = v.outlasted || firstExpiry != 0 && claimed > firstExpiry
}
