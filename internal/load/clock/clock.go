// Package clock gives every process of a run the same time, with an honest
// bound on its error. It tells time by monotonic clocks only, and does not know how
// readings travel between processes.
package clock

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

// Clock tells the time since the run's origin.
type Clock interface {
	// BoundsAt returns times between which the run clock lay at a recent reading of [monotonic.Elapsed].
	BoundsAt(elapsed time.Duration) (earliest, latest time.Duration)
}

// Local is a process's monotonic time. In the judge's process it is the run clock.
type Local struct{ ahead time.Duration }

// StartingAt returns a clock that reads the given time now.
func StartingAt(from time.Duration) Local { return Local{from - monotonic.Elapsed()} }

// Now returns the clock's reading.
func (l Local) Now() time.Duration { return l.At(monotonic.Elapsed()) }

// At returns what [Local.Now] did at a reading of [monotonic.Elapsed].
func (l Local) At(elapsed time.Duration) time.Duration { return elapsed + l.ahead }

// BoundsAt has no width, since this clock is the reference.
func (l Local) BoundsAt(elapsed time.Duration) (earliest, latest time.Duration) {
	return l.At(elapsed), l.At(elapsed)
}

// thisProcess tells this process from any other. It is never zero.
var thisProcess = rand.Uint64() | 1

// Home says where a [Local] runs. In that process it can be read without any error.
type Home struct {
	Process uint64        `json:"process"`
	Ahead   time.Duration `json:"ahead_ns"`
}

// Home returns the clock's.
func (l Local) Home() Home { return Home{thisProcess, l.ahead} }

// driftDivisor allows two clocks to run 250 parts per million apart: each of
// them off by the 100 of a poor crystal, and a margin.
const driftDivisor = 4000

// Follower estimates the run clock from round trips to it. It is safe for
// concurrent use.
type Follower struct {
	// apart is nil unless another machine's clock is simulated.
	apart func(elapsed time.Duration) time.Duration

	// syncing lets one estimate replace another. Reading one takes no lock.
	syncing sync.Mutex
	known   atomic.Pointer[offset]
}

// offset says that at the local time taken, the run clock was ahead by between low and high.
type offset struct {
	taken, low, high time.Duration
	// synced says that round trips gave it, and shared that the two are one clock, which does not drift.
	synced, shared bool
}

// NewFollower follows the run clock with this process's. Apart, if it is not nil,
// turns the readings of that into those of a simulated machine.
func NewFollower(apart func(elapsed time.Duration) time.Duration) *Follower {
	f := &Follower{apart: apart}
	f.known.Store(new(offset))
	return f
}

func (f *Follower) local(elapsed time.Duration) time.Duration {
	if f.apart != nil {
		return f.apart(elapsed)
	}
	return elapsed
}

// Sync narrows the estimate by one round trip, in which ask fetches a reading
// of the run clock.
func (f *Follower) Sync(ask func() (time.Duration, Home, error)) error {
	sent := f.local(monotonic.Elapsed())
	reading, home, err := ask()
	if err != nil {
		return err
	}
	received := f.local(monotonic.Elapsed())
	low, high := reading-received, reading-sent+(received-sent)/driftDivisor

	f.syncing.Lock()
	defer f.syncing.Unlock()
	if home.Process == thisProcess && f.apart == nil {
		f.known.Store(&offset{low: home.Ahead, high: home.Ahead, shared: true})
		return nil
	}
	old := f.known.Load()
	// Estimates that exclude each other mean that a clock stood still, as in a
	// suspended machine; only the newer one can then be believed.
	if oldLow, oldHigh := old.at(received); old.synced && oldLow <= high && low <= oldHigh {
		low, high = max(low, oldLow), min(high, oldHigh)
	}
	f.known.Store(&offset{taken: received, low: low, high: high, synced: true})
	return nil
}

func (o *offset) at(local time.Duration) (low, high time.Duration) {
	if o.shared {
		return o.low, o.high
	}
	drift := (local - o.taken).Abs() / driftDivisor
	return o.low - drift, o.high + drift
}

// BoundsAt widens as the estimate ages.
func (f *Follower) BoundsAt(elapsed time.Duration) (earliest, latest time.Duration) {
	then := f.local(elapsed)
	low, high := f.known.Load().at(then)
	return then + low, then + high
}

// Since is a clock's best guess at the time since Start, such as the start of the load.
type Since struct {
	Clock Clock
	Start time.Duration
}

// Now returns the middle of the bounds.
func (s *Since) Now() time.Duration { return s.At(monotonic.Elapsed()) }

// At returns what [Since.Now] did at a recent reading of [monotonic.Elapsed].
func (s *Since) At(elapsed time.Duration) time.Duration {
	earliest, latest := s.Clock.BoundsAt(elapsed)
	return earliest + (latest-earliest)/2 - s.Start
}

// Await spins, because timers fire up to a millisecond late.
func (s *Since) Await(at time.Duration) {
	for s.Now() < at {
		runtime.Gosched()
	}
}
