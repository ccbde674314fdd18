// Expires: a lease that must have lapsed is not renewed, released or completed.

package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var expiresRule = invariant{
	name:    "expires",
	promise: "a lapsed lease cannot be used",
	advice:  "have a holder return after its lease and before anyone claims the task again: raise zombie in the mix, and run for several leases",
	notApplicable: func(h *history.Header) string {
		return cmp.Or(
			unless(h.Guarantees.LateAccepted, "the fabric accepts a late holder"),
			unless(h.Guarantees.StaleAccepted, "the fabric accepts a stale holder"),
			unless(h.Guarantees.ExpirySlack == fabric.Unbounded, "expiry_slack is unbounded"))
	},
	untestedPart: func(c *Checker) string {
		var untried []string
		for op := range fabric.Ops() {
			if op.Role() == fabric.RoleHolder && c.header.Has(op) && c.coverage.lapsedCalls&(1<<op) == 0 {
				untried = append(untried, op.String())
			}
		}
		return cmp.Or(
			unless(len(untried) > 0, "no lapsed lease was tried with "+strings.Join(untried, " or ")),
			unless(c.header.Has(fabric.OpHeartbeat) && c.coverage.lapsedFrom&(1<<fabric.OpHeartbeat) == 0, "no lease was tried once its renewal had lapsed"),
			unless(c.coverage.lapsedFrom&^(1<<fabric.OpHeartbeat) == 0, "no lease was tried once it had lapsed without a renewal"))
	},
	blames: func(s suspect) bool {
		return s.succeeded(fabric.RoleHolder) && (s.call.Lapsed != model.Never && !s.finishesAgain() || s.checker.model.CallersLease(&s.task.Task, s.call) != nil)
	},
	explain: func(c *Checker, t *task, k *model.Call) account {
		ended := k.Lapsed
		if lease := c.model.CallersLease(&t.Task, k); lease != nil {
			ended = lease.Latest
		}
		ended = model.Plus(ended, c.model.Promised.ExpirySlack)
		return account{from: ended, to: k.Start, sentence: fmt.Sprintf(
			"The %s of %s by %s was sent at %s and accepted, but the lease had ended by %s.",
			k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(ended))}
	},
}

// coverLapse takes a refusal that tested the rule. Each call may check the deadline, and each may set it, in its own way.
func (v *coverage) coverLapse(t *task, refused fabric.Op) {
	v.lapsedCalls |= 1 << refused
	for _, entry := range slices.Backward(t.log.Entries()) {
		if r := &entry.Record; r.Outcome == fabric.OK && r.Op.Takes(fabric.ArgLease) {
			v.lapsedFrom |= 1 << r.Op
			return
		}
	}
}

// noteLapsed marks the late holders' calls in flight, before the one that ends can replace
// their lease. Such a call may have come first, so only the lapse is certain in both orders.
func (c *Checker) noteLapsed(t *task, ending *model.Call) {
	if g := &c.model.Promised; g.LateAccepted || g.StaleAccepted {
		return
	}
	for _, k := range t.Required() {
		if k == nil || k == ending || k.Op.Role() != fabric.RoleHolder {
			continue
		}
		if lease := c.model.CallersLease(&t.Task, k); lease != nil && c.model.SurelyLapsed(lease, k.Start) {
			k.Lapsed = lease.Latest
		}
	}
}
