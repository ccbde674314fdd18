package agents

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// rivalSpread is the stretch after the expiry over which the rivals' claims are
// laid, so that one of them lands early in any window that the holder opens.
const rivalSpread = 1200 * time.Microsecond

// ambush lets a lease run to its very end, where the holder's call meets the
// rivals' claims.
func (a *agent) ambush(ctx context.Context, held *lease, aim *aim) {
	deadline := held.earliest
	flip, offset := aim.draw(a.random)
	if !a.sleepUntil(ctx, deadline+min(flip, offset)-cueLead) {
		return
	}
	rivals := a.config.Load.Races.Rivals
	a.config.Cues.Send(Cue{
		From: a.config.Position, Op: fabric.OpClaim, Task: held.Task, Rivals: rivals,
		At: deadline + flip, Stagger: rivalSpread / time.Duration(max(rivals, 1)),
	})
	op := a.holderOp()
	outcome := a.presentOnCue(ctx, op, held, deadline+offset)
	// Where late holders are accepted, outcomes flip wherever the rivals are.
	if (outcome == fabric.OK || outcome == fabric.Refused) && !a.config.Profile.Guarantees.LateAccepted {
		aim.learn(a.sent-deadline, outcome == fabric.OK)
	}
	if outcome == fabric.OK && op == fabric.OpHeartbeat {
		a.keepBriefly(ctx, held)
	}
}

// aim finds the offset from a lease's nominal deadline at which the target
// stops accepting its holder: that is where it really expires leases.
type aim struct {
	earliest, latest time.Duration

	mutex sync.Mutex
	shots []shot
	flip  time.Duration
}

type shot struct {
	offset   time.Duration
	accepted bool
}

const rememberedShots = 64

// draw returns the best guess at the flip, and an offset for the holder: mostly
// just before the flip, and otherwise anywhere in range, to keep the guess right.
func (a *aim) draw(random *rand.Rand) (flip, offset time.Duration) {
	a.mutex.Lock()
	flip = a.flip
	a.mutex.Unlock()
	if random.IntN(4) > 0 {
		return flip, flip + time.Duration((random.Float64()-0.8)*float64(time.Millisecond))
	}
	reach := float64(a.latest-a.earliest) * math.Pow(100, -random.Float64())
	return flip, min(max(flip+time.Duration((2*random.Float64()-1)*reach), a.earliest), a.latest)
}

// learn moves the guess as little as will best divide accepted from refused.
func (a *aim) learn(offset time.Duration, accepted bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.shots = append(a.shots[max(len(a.shots)-rememberedShots+1, 0):], shot{min(max(offset, a.earliest), a.latest), accepted})
	sorted := slices.SortedFunc(slices.Values(a.shots), func(x, y shot) int { return cmp.Compare(x.offset, y.offset) })

	// The score of a cut counts the accepted shots before it, less the refused.
	score, best := 0, 0
	low, high := a.earliest, sorted[0].offset
	for index, shot := range sorted {
		if !shot.accepted {
			score--
			continue
		}
		if score++; score > best {
			best, low, high = score, shot.offset, a.latest
			if index+1 < len(sorted) {
				high = sorted[index+1].offset
			}
		}
	}
	a.flip = min(max(a.flip, low), high)
}
