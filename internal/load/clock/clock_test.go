package clock

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

// world is true time, which is the run clock, and a worker's clock beside it.
type world struct {
	now, offset time.Duration
	drift       float64
}

// local goes by the world's time, whatever the process's is.
func (w *world) local(time.Duration) time.Duration {
	return w.offset + w.now + time.Duration(w.drift*float64(w.now))
}

func (w *world) roundTrip(out, back time.Duration) func() (time.Duration, Home, error) {
	return func() (time.Duration, Home, error) {
		w.now += out + back
		return w.now - back, Home{Process: thisProcess}, nil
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
			earliest, latest := follower.BoundsAt(0)
			widths += latest - earliest
			if n%1000 == 0 {
				w.now += 10 * time.Minute
				earliest, latest = follower.BoundsAt(0)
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
		if earliest, latest := follower.BoundsAt(0); earliest > w.now || latest < w.now {
			t.Fatalf("at %v the bounds are %v to %v", w.now, earliest, latest)
		}
		w.now, w.offset = w.now+time.Minute, w.offset-time.Minute
	}
}

func TestOnlyAClockOfTheSameProcessIsReadWithoutError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		follower, judge := NewFollower(nil), StartingAt(time.Hour)
		syncWith := func(home Home) (width time.Duration) {
			err := follower.Sync(func() (time.Duration, Home, error) {
				defer time.Sleep(time.Millisecond)
				return judge.Now(), home, nil
			})
			time.Sleep(time.Minute)
			earliest, latest := follower.BoundsAt(monotonic.Elapsed())
			if now := judge.Now(); err != nil || earliest > now || latest < now {
				t.Fatalf("at %v the bounds are %v to %v: %v", now, earliest, latest, err)
			}
			return latest - earliest
		}
		if width := syncWith(judge.Home()); width != 0 {
			t.Errorf("the process's own clock is %v wide", width)
		}
		// The run is resumed elsewhere, and then by a judge that does not say where it is.
		for _, home := range []Home{{Process: thisProcess + 1}, {}} {
			if width := syncWith(home); width < 2*time.Minute/driftDivisor {
				t.Errorf("the clock of %+v is only %v wide", home, width)
			}
		}
	})
}

func TestAReadingFromBeforeTheLatestRoundTripAllowsForDrift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := monotonic.Elapsed()
		follower := NewFollower(func(elapsed time.Duration) time.Duration { return (elapsed - began) * 10_001 / 10_000 })
		time.Sleep(time.Minute)
		if err := follower.Sync(func() (time.Duration, Home, error) { return time.Minute, Home{}, nil }); err != nil {
			t.Fatal(err)
		}
		if earliest, latest := follower.BoundsAt(began); earliest > 0 || latest < 0 {
			t.Errorf("the bounds of the start are %v to %v", earliest, latest)
		}
	})
}
