// Package monotonic tells the time in one reading of a clock, where time.Now takes two.
package monotonic

import "time"

var origin = time.Now()

// Elapsed returns the time since the process began.
func Elapsed() time.Duration { return time.Since(origin) }

// Now is for deadlines and lengths of time. Its date does not follow a wall clock that is set.
func Now() time.Time { return At(Elapsed()) }

// At returns what [Now] does when so much has elapsed.
func At(elapsed time.Duration) time.Time { return origin.Add(elapsed) }

// WithSleep returns [Elapsed], and how far the wall clock has run ahead of it. The monotonic clock
// stands still while the machine is suspended. Setting the wall clock changes the second figure too.
func WithSleep() (elapsed, asleep time.Duration) {
	now := time.Now()
	elapsed = now.Sub(origin)
	return elapsed, time.Duration(now.UnixNano()-origin.UnixNano()) - elapsed
}
