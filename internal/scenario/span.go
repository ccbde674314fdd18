package scenario

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/units"
)

const day = 24 * time.Hour

var (
	timeUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
	timeTerm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(\pL+) ?(\+ ?)?`)
)

// ParseDuration reads 500ms, 1h30m, 7d, "2 minutes" or bare seconds.
func ParseDuration(text string) (time.Duration, error) {
	span, ok := readSpan(text)
	if !ok || span.Leases != 0 {
		return 0, fmt.Errorf("%q is not a length of time such as 500ms, 2m or 7d (at most %s)", text, Duration(maxSpan))
	}
	return span.Fixed, nil
}

func parseSpan(text string) (Span, error) {
	span, ok := readSpan(text)
	if !ok {
		return Span{}, fmt.Errorf(`%q is not a length of time such as 500ms, 2m, 7d or "1.5 leases" (at most %s)`, text, Duration(maxSpan))
	}
	return span, nil
}

func parseShift(text string) (units.Shift, error) {
	rest, back := strings.CutPrefix(strings.Replace(tidy(text), "−", "-", 1), "-")
	if !back {
		rest = strings.TrimPrefix(rest, "+")
	}
	length, ok := readSpan(rest)
	if !ok {
		return units.Shift{}, fmt.Errorf(`%q is not a length of time such as 5s, -2m or "1.5 leases" (at most %s)`, text, Duration(maxSpan))
	}
	return units.Shift{Length: length, Back: back}, nil
}

// readSpan adds up terms such as "1h", "30 min" and "2 leases".
func readSpan(text string) (span Span, ok bool) {
	rest := tidy(text)
	if seconds, bare := parseNumber(rest); bare {
		rest = formatNumber(seconds) + "s"
	}
	for {
		term := timeTerm.FindStringSubmatch(rest)
		if term == nil || !addTerm(&span, term[1], term[2]) {
			return Span{}, false
		}
		if rest = rest[len(term[0]):]; rest == "" {
			return span, term[3] == ""
		}
	}
}

func addTerm(s *Span, number, unitName string) bool {
	count, ok := parseNumber(number)
	singular := strings.TrimSuffix(unitName, "s")
	if singular == "lease" {
		s.Leases += count
		return ok && s.Leases <= float64(maxSpan/minLease)
	}
	unit, known := timeUnits[unitName]
	if !known && len(singular) > 1 {
		unit, known = timeUnits[singular]
	}
	if !ok || !known || count*float64(unit) > float64(maxSpan-s.Fixed) {
		return false
	}
	// The whole part is kept apart, since a float drops nanoseconds after 104 days.
	whole := time.Duration(count)
	s.Fixed += whole*unit + time.Duration((count-float64(whole))*float64(unit)+0.5)
	return true
}
