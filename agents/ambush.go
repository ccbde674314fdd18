package agents

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// ambush lets a lease run to its very end, where the holder's call meets the
// rivals' claims.
func (a *agent) ambush(ctx context.Context, held *lease, finder *expiryFinder) {
	deadline, op := held.earliest, a.holderOp()
	// The later the race is laid out, the more is known.
	if !a.sleepUntil(ctx, deadline+finder.earliest-cueLead) {
		return
	}
	width := a.width(op)
	expiry, offset := finder.draw(a.random, width)
	if !a.sleepUntil(ctx, deadline+min(expiry, offset)-cueLead) {
		return
	}
	rivals := a.config.Load.Races.Rivals
	a.config.Cues.Send(Cue{
		From: a.config.Position, Op: fabric.OpClaim, Task: held.Task, Rivals: rivals,
		At: deadline + expiry, Stagger: stagger(width, rivals),
	})
	outcome := a.presentOnCue(ctx, op, held, deadline+offset)
	// Where late holders are accepted, the outcome depends on the rivals, and not on the expiry.
	if (outcome == fabric.OK || outcome == fabric.Refused) && !a.config.Profile.Guarantees.LateAccepted {
		finder.learn(a.sent-deadline, outcome == fabric.OK)
	}
	if outcome == fabric.OK && op == fabric.OpHeartbeat {
		a.keepBriefly(ctx, held)
	}
}

// expiryFinder finds the offset from a lease's nominal deadline at which the target
// stops accepting its holder: that is where it really expires leases.
type expiryFinder struct {
	earliest, latest time.Duration

	mutex  sync.Mutex
	tries  []try
	expiry time.Duration
}

type try struct {
	offset   time.Duration
	accepted bool
}

const rememberedTries = 64

// draw returns the best guess at the expiry, and an offset for the holder: mostly
// within the race's width before the expiry, and otherwise anywhere in range, to keep
// the guess right.
func (f *expiryFinder) draw(random *rand.Rand, width time.Duration) (expiry, offset time.Duration) {
	f.mutex.Lock()
	expiry = f.expiry
	f.mutex.Unlock()
	if random.IntN(4) > 0 {
		return expiry, expiry + time.Duration((random.Float64()-0.8)*float64(width))
	}
	reach := float64(logUniform(random, width, f.latest-f.earliest))
	return expiry, min(max(expiry+time.Duration((2*random.Float64()-1)*reach), f.earliest), f.latest)
}

// learn moves the guess as little as will best divide accepted from refused.
func (f *expiryFinder) learn(offset time.Duration, accepted bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.tries = appendRecent(f.tries, try{min(max(offset, f.earliest), f.latest), accepted}, rememberedTries)
	sorted := slices.SortedFunc(slices.Values(f.tries), func(x, y try) int { return cmp.Compare(x.offset, y.offset) })

	// The score of a cut counts the accepted tries before it, less the refused.
	score, best := 0, 0
	low, high := f.earliest, sorted[0].offset
	for index, try := range sorted {
		if !try.accepted {
			score--
			continue
		}
		if score++; score > best {
			best, low, high = score, try.offset, f.latest
			if index+1 < len(sorted) {
				high = sorted[index+1].offset
			}
		}
	}
	f.expiry = min(max(f.expiry, low), high)
}
