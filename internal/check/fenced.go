// Fenced: a heartbeat, release or complete from someone who cannot be the
// holder is not accepted. The token says who that is, or else the agent's name.
// Where holders are shared, anyone can be the holder of a task that has one.

package check

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var fencedRule = invariant{
	name:    "fenced",
	promise: "only the holder can use a lease",
	advice:  "have a past holder return while its successor holds the task: raise zombie and reclaim in the mix, and give the work some time",
	notApplicable: func(h *history.Header) string {
		return unless(h.Guarantees.StaleAccepted, "the fabric accepts a stale holder")
	},
	blames: func(s suspect) bool {
		return s.succeeded(fabric.RoleHolder) && !s.may.Only(fabric.StatusMissing) && !s.finishesAgain()
	},
	explain: func(c *Checker, t *task, k *model.Call) account {
		truth := "nobody held it"
		if s := t.SoonestLease(); s != nil {
			truth = "the lease was that of " + t.nameOf(s.Holder)
			if s.HasToken && k.HasToken && !c.model.Promised.OpaqueTokens {
				truth += fmt.Sprintf(", with token %d and not %d", s.Token, k.Token)
			}
		}
		return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
			"The %s of %s by %s was accepted between %s and %s, but %s.",
			k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(k.End), truth)}
	},
}

// testsFence reports whether a refusal shows that the fabric looks at who is calling. One that looks only
// at the task's status and deadline refuses a past holder too, unless a successor's lease is live.
func (c *Checker) testsFence(t *task, k *model.Call) bool {
	g := &c.model.Promised
	// Where there may be no successor, or none that differs from the caller, the rule asks for no more than that.
	neverHandedOn := g.Attempts == 1 && g.AttemptsCount != fabric.CountFailures || g.ExpirySlack == fabric.Unbounded && !c.header.Has(fabric.OpRelease)
	if neverHandedOn || g.SharedHolders && !k.HasToken {
		return !t.grantedDuring(k)
	}
	return c.model.HeldThroughout(&t.Task, k)
}
