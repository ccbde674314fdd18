package agents

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// widths holds how long the latest accepted call of each kind took in a race. A
// window between a call's read and its write can be no wider than that.
type widths [fabric.OpCount]atomic.Int64

func (w *widths) note(op fabric.Op, took time.Duration) { w[op].Store(int64(took)) }

func (w *widths) widest() (widest time.Duration) {
	for op := range w {
		widest = max(widest, time.Duration(w[op].Load()))
	}
	return widest
}

// narrowestShare is how many times narrower than its call a race may be laid out.
const narrowestShare = 8

// width draws the scale of one race against a kind of call. Until such a call has
// been timed, the agent's last one stands in for it.
func (a *agent) width(op fabric.Op) time.Duration {
	took := min(cmp.Or(time.Duration(a.widths[op].Load()), a.answered-a.sent), a.config.Profile.Lease/8)
	return logUniform(a.random, took/narrowestShare, took)
}

// stagger lays rivals over a width, so that one lands early in any window within it.
func stagger(width time.Duration, rivals int) time.Duration {
	return width / time.Duration(max(rivals, 1))
}
