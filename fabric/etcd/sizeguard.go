package etcd

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// commitLag is how long a write may take to show in the database's size: etcd
// commits every 100 ms.
const commitLag = 150 * time.Millisecond

// writeCost is a generous guess at what one call adds to the database, whose
// pages may be half empty.
func writeCost(payload int) int64 { return 512 + 2*int64(payload) }

// sizeGuard keeps the writes to one member within the run's allowance. It reads the
// database's size in the background, and holds writes back only when they have
// got a whole stride ahead of the last reading.
type sizeGuard struct {
	allowance
	// reader is outside the agents' faults, and only the running reading uses it.
	reader *client

	mutex sync.Mutex
	size  int64
	// unseen is the cost of the writes that size may not show yet.
	unseen int64
	// reading is closed when the reading in progress ends.
	reading chan struct{}
	closed  bool
}

// admit returns once a write may be sent. Its error is a failure.
func (g *sizeGuard) admit(ctx context.Context, cost int64) error {
	if g.limit == 0 {
		return nil
	}
	for {
		wait, err := g.spend(cost)
		if wait == nil {
			return driverkit.Failed(err)
		}
		select {
		case <-wait:
		case <-ctx.Done():
			return fmt.Errorf("%w: etcd did not tell the size of its database in time", fabric.ErrFailed)
		}
	}
}

func (g *sizeGuard) spend(cost int64) (wait chan struct{}, err error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.size > g.limit {
		return nil, fabric.FullError(fmt.Sprintf("etcd's database passed %s, a third of the way from its size at the start to its quota of %s: %s",
			bytesText(g.limit), bytesText(g.quota), makeRoom))
	}
	if g.reading == nil {
		g.reading = make(chan struct{})
		go g.read(g.unseen)
	}
	if g.unseen > 0 && g.unseen+cost > g.stride() {
		return g.reading, nil
	}
	g.unseen += cost
	return nil, nil
}

// read learns the size, which by then shows the writes whose cost is given.
func (g *sizeGuard) read(shown int64) {
	time.Sleep(commitLag)
	size, err := g.reader.databaseSize()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if err == nil {
		g.size, g.unseen = size, g.unseen-shown
	}
	close(g.reading)
	if g.reading = nil; g.closed {
		_ = g.reader.Close()
	}
}

func (c *client) databaseSize() (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), memberTimeout)
	defer cancel()
	if err := c.ready(ctx); err != nil {
		return 0, err
	}
	status, err := c.conn.status(ctx)
	if err != nil {
		return 0, c.after(err)
	}
	return status.DbSize, nil
}

func (g *sizeGuard) close() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.closed = true; g.reading == nil {
		_ = g.reader.Close()
	}
}
