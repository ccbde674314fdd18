package mcpwire

import (
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

// serverClock bounds from below the clock of a server that tells its time in
// _meta["leasesoak/now"]. Such a server turns down requests that are too old,
// which limits how long an unanswered call can stay in doubt.
type serverClock struct {
	// offset is its Unix microseconds when this process began, or zero before it has told any.
	offset atomic.Int64
}

// observe takes a time that the server read between sent and received.
func (c *serverClock) observe(micros int64, sent, received time.Duration) {
	least, most := micros-received.Microseconds()-1, micros-sent.Microseconds()+1
	// An offset above most means that the server's clock drifted or was set back.
	if known := c.offset.Load(); known == 0 || known < least || known > most {
		c.offset.Store(least)
	}
}

// elapsed is the time since this process began. For a server that has told no time it is zero, which saves reading a clock.
func (c *serverClock) elapsed() time.Duration {
	if c.offset.Load() == 0 {
		return 0
	}
	return monotonic.Elapsed()
}

// at takes what elapsed returned.
func (c *serverClock) at(now time.Duration) (micros int64, known bool) {
	return c.offset.Load() + now.Microseconds(), now != 0
}
