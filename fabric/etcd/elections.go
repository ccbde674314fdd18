package etcd

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// sweepSlack is how long a lapsed lease's key may linger: the leader sweeps
// every 500 ms, and the revocation must then commit.
const sweepSlack = 2 * time.Second

// A new etcd leader restarts the TTL of every lease. The checker allows for that during an
// injected fault, but it is not told of an election that happens by itself. So for a while
// after any election, an answer that a restarted TTL would explain is reported as one of
// these errors instead.
var (
	errMaybeRefilled  = errors.New("a lapsed lease was accepted just after an election")
	errRefusalInDoubt = fmt.Errorf("%w: a claim was refused just after an election", fabric.ErrFailed)
)

// elections watches the Raft term in the answers to all of a driver's clients.
type elections struct {
	mutex   sync.Mutex
	term    uint64
	changed time.Time
}

func (e *elections) observe(term uint64) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if term > e.term && e.term > 0 {
		e.changed = time.Now()
	}
	e.term = max(e.term, term)
}

// refilling reports whether a lease may still be living on a refill, which
// adds an election timeout to its TTL.
func (e *elections) refilling(lease time.Duration) bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return time.Since(e.changed) < lease+2*sweepSlack
}

// renewal is a client's latest grant or heartbeat.
type renewal struct {
	token    string
	answered time.Time
}

// accepted returns the error, if any, for a holder's call that etcd accepted.
func (c *client) accepted(held fabric.Lease) error {
	if held.Token == c.last.token && time.Since(c.last.answered) > c.lease && c.elections.refilling(c.lease) {
		return errMaybeRefilled
	}
	return nil
}
