// Honoured: a holder is not refused while its lease must still be live.

package check

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
)

var honouredRule = invariant{
	name:          "honoured",
	promise:       "a holder is not refused while its lease lives",
	advice:        "have holders finish well within their lease: raise finish in the mix, or lengthen the lease",
	notApplicable: alwaysApplies,
	blames:        func(s suspect) bool { return s.refused(fabric.RoleHolder) },
	explain: func(_ *Checker, t *task, k *model.Call) account {
		ends := t.SoonestLease().Earliest
		return account{from: k.End, to: ends, sentence: fmt.Sprintf(
			"The %s of %s by its holder %s was refused by %s, but the lease could not end before %s.",
			k.Op, t.name(), k.AgentName(), seconds(k.End), seconds(ends))}
	},
}
