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
		// It may now be dead, and no other sample would lead an audit or a reclaim to it.
		backoff := min(a.config.Profile.Guarantees.LongestBackoff(), a.config.Profile.Lease)
		a.samples.note(sampleOverdue, held.Task, a.answered+backoff+a.apart())
	}
}
