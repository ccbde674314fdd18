package clock

import (
	"math/rand/v2"
	"testing"
	"time"
)

// world is true time, which is the run clock, and a worker's clock beside it.
type world struct {
	now, offset time.Duration
	drift       float64
}

func (w *world) local() time.Duration {
	return w.offset + w.now + time.Duration(w.drift*float64(w.now))
}

func (w *world) roundTrip(out, back time.Duration) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		w.now += out + back
		return w.now - back, nil
	}
}

func TestBoundsHoldUnderOffsetDriftAndLopsidedDelays(t *testing.T) {
	for _, w := range []*world{{offset: time.Hour, drift: 100e-6}, {offset: -time.Hour, drift: -100e-6}, {drift: 200e-6}} {
		random := rand.New(rand.NewPCG(1, 2))
		delay := func() time.Duration { return time.Duration(random.ExpFloat64() * float64(200*time.Microsecond)) }
		follower := NewFollower(w.local)
		var widths time.Duration
		const syncs = 20_000
		for n := range syncs {
			if err := follower.Sync(w.roundTrip(delay(), 5*delay())); err != nil {
				t.Fatal(err)
			}
			w.now += time.Duration(random.Int64N(int64(time.Second)))
			earliest, latest := follower.Bounds()
			widths += latest - earliest
			if n%1000 == 0 {
				w.now += 10 * time.Minute
				earliest, latest = follower.Bounds()
			}
			if earliest > w.now || latest < w.now {
				t.Fatalf("%+v: the bounds are %v to %v", w, earliest, latest)
			}
		}
		if mean := widths / syncs; mean > 1200*time.Microsecond {
			t.Errorf("the bounds are %v wide on average, which is more than one round trip", mean)
		}
	}
}

func TestAClockThatStoodStillIsSetAgain(t *testing.T) {
	w := &world{}
	follower := NewFollower(w.local)
	for range 2 {
		if err := follower.Sync(w.roundTrip(time.Millisecond, time.Millisecond)); err != nil {
			t.Fatal(err)
		}
		if earliest, latest := follower.Bounds(); earliest > w.now || latest < w.now {
			t.Fatalf("at %v the bounds are %v to %v", w.now, earliest, latest)
		}
		w.now, w.offset = w.now+time.Minute, w.offset-time.Minute
	}
}
