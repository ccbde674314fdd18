package agents

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

// callContext is a context with a deadline that sets no timer until someone
// waits on it. Most calls only read the deadline, and a timer for each would be a
// twentieth of their cost.
type callContext struct {
	// deadline counts from the start of the process.
	deadline time.Duration
	timed    atomic.Pointer[timedContext]
}

type timedContext struct {
	context.Context
	cancel context.CancelFunc
}

// endedUntimed stands for the timed context of every call that ended without one.
var endedUntimed = func() *timedContext {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return &timedContext{ctx, cancel}
}()

// callContexts are allocated several at a time. None is used twice, since a driver may keep one.
type callContexts []callContext

func (spare *callContexts) next(deadline time.Duration) *callContext {
	if len(*spare) == 0 {
		*spare = make(callContexts, 8)
	}
	ctx := &(*spare)[0]
	ctx.deadline, *spare = deadline, (*spare)[1:]
	return ctx
}

func (c *callContext) Deadline() (time.Time, bool) { return monotonic.At(c.deadline), true }
func (c *callContext) Done() <-chan struct{}       { return c.withTimer().Done() }
func (c *callContext) Value(key any) any           { return c.withTimer().Value(key) }

// EndsOnlyAtDeadline tells drivers that nothing cancels a call.
func (c *callContext) EndsOnlyAtDeadline() {}

func (c *callContext) Err() error {
	if c.timed.Load() == nil && monotonic.Elapsed() < c.deadline {
		return nil
	}
	return c.withTimer().Err()
}

func (c *callContext) withTimer() context.Context {
	if c.timed.Load() == nil {
		ctx, cancel := context.WithDeadline(context.Background(), monotonic.At(c.deadline))
		if !c.timed.CompareAndSwap(nil, &timedContext{ctx, cancel}) {
			cancel()
		}
	}
	return c.timed.Load()
}

// end cancels the context.
func (c *callContext) end() {
	if !c.timed.CompareAndSwap(nil, endedUntimed) {
		c.timed.Load().cancel()
	}
}
