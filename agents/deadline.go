package agents

import (
	"context"
	"sync"
	"time"
)

// callContext is a context with a deadline that sets no timer until someone
// waits on it. Most calls only read the deadline, and a timer for each would be a
// twentieth of their cost.
type callContext struct {
	deadline time.Time

	mutex  sync.Mutex
	ended  bool
	timed  context.Context
	cancel context.CancelFunc
}

func newCallContext(timeout time.Duration) *callContext {
	return &callContext{deadline: time.Now().Add(timeout)}
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *callContext) Done() <-chan struct{}       { return c.withTimer().Done() }
func (c *callContext) Value(key any) any           { return c.withTimer().Value(key) }

// EndsOnlyAtDeadline tells drivers that nothing cancels a call.
func (c *callContext) EndsOnlyAtDeadline() {}

func (c *callContext) Err() error {
	c.mutex.Lock()
	untouched := c.timed == nil && !c.ended
	c.mutex.Unlock()
	if untouched && time.Until(c.deadline) > 0 {
		return nil
	}
	return c.withTimer().Err()
}

func (c *callContext) withTimer() context.Context {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.timed == nil {
		if c.timed, c.cancel = context.WithDeadline(context.Background(), c.deadline); c.ended {
			c.cancel()
		}
	}
	return c.timed
}

// end cancels the context.
func (c *callContext) end() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.ended = true; c.timed != nil {
		c.cancel()
	}
}
