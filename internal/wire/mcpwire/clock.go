package mcpwire

import (
	"sync/atomic"
	"time"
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

func (c *serverClock) at(now time.Duration) (micros int64, known bool) {
	offset := c.offset.Load()
	return offset + now.Microseconds(), offset != 0
}
