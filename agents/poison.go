package agents

import (
	"context"

	"github.com/leasesoak/leasesoak/fabric"
)

// isPoisoned goes by the task's key alone, so that every holder agrees.
func (c *Cohort) isPoisoned(task fabric.Task) bool {
	share := c.config.Load.Mix.Poison
	return share > 0 && float64(task.Key.Number*0x9e3779b97f4a7c15>>40)/(1<<24) < float64(share)
}

// poisonHaste is how many times sooner than others a poisoned task fails, to spend its attempts within a short run.
const poisonHaste = 8

// holdPoisoned mostly fails the task. It may also renew, release or abandon it, none of which may give it its attempts back.
func (a *agent) holdPoisoned(ctx context.Context, held *lease) {
	if a.stragglesToDeath(held.Task) {
		a.lapseLastAttempt(ctx, held)
		return
	}
	if a.offers[fabric.OpHeartbeat] && a.random.IntN(2) == 0 && a.present(fabric.OpHeartbeat, held, a.answered) == fabric.Refused {
		return
	}
	// However many attempts there are, about one task in two is released, and one in four abandoned.
	m := &a.config.Load.Mix
	switch drawn := a.random.IntN(4 * a.config.Profile.Guarantees.Attempts); {
	case drawn < 2 && m.Release > 0 && a.offers[fabric.OpRelease]:
		a.giveBack(fabric.OpRelease, held, a.answered)
	case drawn == 2 && m.Abandon > 0:
		a.abandon(held)
	default:
		a.quit(ctx, a.failingOp(), held, a.config.Load.Work/poisonHaste)
		a.auditFailed(held.Task)
	}
}

// auditFailed claims by id a task that has just failed, and so may be dead. Other audits seldom draw a dead task.
func (a *agent) auditFailed(task fabric.Task) {
	failed := a.call.Op == a.failingOp() && a.call.Err == nil
	if failed && a.config.Load.Mix.Audit > 0 && a.offers[fabric.OpClaim] && a.random.IntN(2) == 0 {
		if again, granted := a.claimFor(task, a.answered, false); granted {
			a.giveBack(a.failingOp(), &again, a.answered)
		}
	}
}
