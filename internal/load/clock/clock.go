// Package clock gives every process of a run the same time, with an honest
// bound on its error. It tells time by monotonic clocks only, and does not know how
// readings travel between processes.
package clock

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Clock tells the time since the run's origin.
type Clock interface {
	// Bounds returns times between which the run clock now lies.
	Bounds() (earliest, latest time.Duration)
}

// Local is a process's monotonic time. In the judge's process it is the run clock.
type Local struct {
	began time.Time
	from  time.Duration
}

// StartingAt returns a clock that reads the given time now.
func StartingAt(from time.Duration) Local { return Local{time.Now(), from} }

// Now returns the clock's reading.
func (l Local) Now() time.Duration { return l.from + time.Since(l.began) }

// Asleep returns how far the wall clock has run ahead of this one, which stands
// still while the machine is suspended. Setting the wall clock changes it too.
func (l Local) Asleep() time.Duration {
	now := time.Now()
	return time.Duration(now.UnixNano()-l.began.UnixNano()) - now.Sub(l.began)
}

// Bounds has no width, since this clock is the reference.
func (l Local) Bounds() (earliest, latest time.Duration) {
	now := l.Now()
	return now, now
}

// driftDivisor allows two clocks to run 250 parts per million apart: each of
// them off by the 100 of a poor crystal, and a margin.
const driftDivisor = 4000

// Follower estimates the run clock from round trips to it. It is safe for
// concurrent use.
type Follower struct {
	local func() time.Duration

	// syncing lets one estimate replace another. Reading one takes no lock.
	syncing sync.Mutex
	known   atomic.Pointer[offset]
}

// offset says that at the local time taken, the run clock was ahead by between low and high.
type offset struct {
	taken, low, high time.Duration
	synced           bool
}

// NewFollower follows the run clock with the given local one.
func NewFollower(local func() time.Duration) *Follower {
	f := &Follower{local: local}
	f.known.Store(new(offset))
	return f
}

// Sync narrows the estimate by one round trip, in which ask fetches a reading
// of the run clock.
func (f *Follower) Sync(ask func() (time.Duration, error)) error {
	sent := f.local()
	reading, err := ask()
	if err != nil {
		return err
	}
	received := f.local()
	low, high := reading-received, reading-sent+(received-sent)/driftDivisor

	f.syncing.Lock()
	defer f.syncing.Unlock()
	old := f.known.Load()
	// Estimates that exclude each other mean that a clock stood still, as in a
	// suspended machine; only the newer one can then be believed.
	if oldLow, oldHigh := old.at(received); old.synced && oldLow <= high && low <= oldHigh {
		low, high = max(low, oldLow), min(high, oldHigh)
	}
	f.known.Store(&offset{received, low, high, true})
	return nil
}

func (o *offset) at(local time.Duration) (low, high time.Duration) {
	drift := (local - o.taken) / driftDivisor
	return o.low - drift, o.high + drift
}

// Bounds widen as the estimate ages.
func (f *Follower) Bounds() (earliest, latest time.Duration) {
	known := f.known.Load()
	now := f.local()
	low, high := known.at(now)
	return now + low, now + high
}

// Since is a clock's best guess at the time since Start, such as the start of the load.
type Since struct {
	Clock Clock
	Start time.Duration
}

// Now returns the middle of the bounds.
func (s *Since) Now() time.Duration {
	earliest, latest := s.Clock.Bounds()
	return earliest + (latest-earliest)/2 - s.Start
}

// Await spins, because timers fire up to a millisecond late.
func (s *Since) Await(at time.Duration) {
	for s.Now() < at {
		runtime.Gosched()
	}
}
