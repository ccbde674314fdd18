package jetstream

import (
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// deliveries remembers the subject on which each lease is acknowledged. The
// driver keeps it, so that a holder who reconnects can still present a lease.
// It forgets a generation at a time, and only what is many leases old.
type deliveries struct {
	mutex         sync.Mutex
	recent, older map[holding]string
	since         time.Time
}

type holding struct {
	agent string
	lease fabric.Lease
}

const (
	generationSize   = 1 << 14
	generationLeases = 10
)

func (d *deliveries) remember(held holding, subject string, lease time.Duration) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.recent == nil || len(d.recent) >= generationSize && time.Since(d.since) > generationLeases*lease {
		d.recent, d.older, d.since = map[holding]string{}, d.recent, time.Now()
	}
	d.recent[held] = subject
}

func (d *deliveries) subject(held holding) (string, bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	subject, known := d.recent[held]
	if !known {
		if subject, known = d.older[held]; known {
			d.recent[held] = subject
		}
	}
	return subject, known
}
