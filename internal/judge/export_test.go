package judge

import "time"

// MaxUnreported is a lag below which no permit is withheld, whatever the call timeout.
const MaxUnreported = maxUnreported

// Lag returns how far the watermark of the furthest cohort trails.
func (j *Judge) Lag() time.Duration { return j.clock.Now() - j.roster.standing().watermark }

// Must is must, for the tests outside the package.
func Must[T any](value T, err error) T { return must(value, err) }
