package check

import (
	"math"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

const (
	never   = time.Duration(math.MinInt64)
	longAgo = never + 1
	forever = fabric.Unbounded
)

// plus adds a length to a time, and stops at forever.
func plus(at, length time.Duration) time.Duration {
	if length == forever || at > forever-length {
		return forever
	}
	return at + length
}

// minus takes a length from a time, and stops at never.
func minus(at, length time.Duration) time.Duration {
	if length == forever || at < never+length {
		return never
	}
	return at - length
}

// inSeconds is Duration.Seconds without its second rounding, which would put
// 1.5616240000000001 in a witness.
func inSeconds(d time.Duration) float64 { return float64(d) / float64(time.Second) }
