// Package units holds the lengths of time and the sizes that users write. Each
// prints itself exactly, in a form that a scenario file accepts.
package units

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a length of time: 500ms, 2m, 7d, or bare seconds.
type Duration time.Duration

// Span is a [Duration], or a multiple of the lease such as "0.5 leases".
type Span struct {
	Fixed  time.Duration
	Leases float64
}

// Of returns the span's length under the given lease.
func (s Span) Of(lease time.Duration) time.Duration {
	return s.Fixed + time.Duration(s.Leases*float64(lease))
}

// Shift is a [Span] forward, or with a minus sign, back.
type Shift struct {
	Length Span
	Back   bool
}

// Of returns the shift under the given lease.
func (s Shift) Of(lease time.Duration) time.Duration {
	if s.Back {
		return -s.Length.Of(lease)
	}
	return s.Length.Of(lease)
}

func (s Shift) String() string {
	if s.Back {
		return "-" + s.Length.String()
	}
	return s.Length.String()
}

// Size is a number of bytes: 256, 4KB, 10GB.
type Size int64

func (d Duration) String() string {
	length := time.Duration(d)
	if length > 0 && length%day == 0 {
		return fmt.Sprintf("%dd", length/day)
	}
	text := length.String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zeros) {
			text = text[:len(text)-2]
		}
	}
	return text
}

func (s Span) String() string {
	leases := strconv.FormatFloat(s.Leases, 'f', -1, 64) + " leases"
	if s.Leases == 1 {
		leases = "1 lease"
	}
	switch {
	case s.Leases == 0:
		return Duration(s.Fixed).String()
	case s.Fixed == 0:
		return leases
	}
	return Duration(s.Fixed).String() + " + " + leases
}

// String is exact: it uses a unit only where that loses nothing.
func (s Size) String() string {
	for _, unit := range []struct {
		name  string
		bytes Size
	}{{"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"KB", 1e3}} {
		if s > 0 && s%unit.bytes == 0 {
			return fmt.Sprint(int64(s/unit.bytes), unit.name)
		}
	}
	return strconv.FormatInt(int64(s), 10)
}
