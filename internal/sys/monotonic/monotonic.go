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
