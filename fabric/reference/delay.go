package reference

import (
	"bytes"
	"sync"
	"time"
)

// serviceSlots gives the server a known capacity. Each call is booked at the end of
// the previous booking of a slot, not at the time that call really woke, so a
// late timer delays one answer and costs no capacity.
type serviceSlots struct {
	serviceTime time.Duration

	mu     sync.Mutex
	freeAt []time.Time // empty is no limit
	next   int         // all bookings are equally long, so slots free up in turn
}

// book returns how long until the call has been served. It books nothing for a
// call that would take longer than patience, which bounds the queue.
func (d *serviceSlots) book(patience time.Duration) (wait time.Duration, booked bool) {
	if len(d.freeAt) == 0 {
		return d.serviceTime, true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	wait = max(d.freeAt[d.next].Sub(now), 0) + d.serviceTime
	if wait > patience {
		return 0, false
	}
	d.freeAt[d.next] = now.Add(wait)
	d.next = (d.next + 1) % len(d.freeAt)
	return wait, true
}

const (
	leakedBytes   = 2 << 10
	leakedLatency = 2 * time.Microsecond
	// maxLeaks stops at 1 GiB, so that the flaw cannot take the machine down.
	maxLeaks = 1 << 19
)

// leak is slow-leak: calls leave an object behind, and each one left makes
// every later call slower.
type leak struct {
	mu      sync.Mutex
	objects [][]byte
}

// delay returns what the leak costs a call, which may add to it.
func (l *leak) delay(grow bool) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if grow && len(l.objects) < maxLeaks {
		l.objects = append(l.objects, bytes.Repeat([]byte{1}, leakedBytes))
	}
	return time.Duration(len(l.objects)) * leakedLatency
}
