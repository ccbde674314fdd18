package history

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// maxSpan keeps every sum that the checker makes of times far from overflow.
	maxSpan = 10 * 365 * 24 * time.Hour
	// Bare numbers from unixEra on are Unix times, and none is beyond farthest.
	unixEra  = 1e9 * time.Second
	farthest = 4e9 * time.Second
)

// timeline puts the times of one file, however they are written, on one scale.
type timeline struct {
	// origin is the header's, or else the first date in the file.
	origin   time.Time
	declared bool
	// dates and numbers say which forms have been seen.
	dates, numbers   bool
	started          bool
	earliest, latest time.Duration
}

// instant is a time as written.
type instant struct {
	floor, ceiling time.Duration
	// step is the unit that it may have been rounded to.
	step time.Duration
}

func (t *timeline) parse(text string) (instant, error) {
	floor, ceiling, err := parseSeconds(text)
	at := instant{floor, ceiling, roundedTo(floor)}
	if errors.Is(err, errNotSeconds) {
		at, err = t.parseDate(text)
		t.dates = true
	} else {
		t.numbers = true
	}
	if err == nil && t.dates && t.numbers && !t.declared {
		err = errors.New(`mixes dates with numbers of seconds: use one form throughout, or give an "origin" in the first line`)
	}
	return at, err
}

func (t *timeline) parseDate(text string) (instant, error) {
	date, err := readDate(text)
	if err != nil {
		return instant{}, err
	}
	if !t.declared && !t.dates {
		t.origin = date
	}
	at := date.Sub(t.origin)
	return instant{at, at, roundedTo(time.Duration(date.Nanosecond()))}, nil
}

const dateForm = "an RFC 3339 time with a zone, such as 2026-01-02T15:04:05.123Z"

func readDate(text string) (time.Time, error) {
	// RFC 3339 allows a space for the T, and lower case. The shorter zones are
	// how strftime and PostgreSQL write them.
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if date, err := time.Parse(layout, text); err == nil {
			return date, nil
		}
	}
	return time.Time{}, errors.New("is neither a number of seconds nor " + dateForm)
}

// cover takes note of a line's times.
func (t *timeline) cover(start, end time.Duration) error {
	if !t.started {
		t.started, t.earliest, t.latest = true, start, end
	}
	t.earliest, t.latest = min(t.earliest, start), max(t.latest, end)
	if t.earliest < -unixEra || t.latest > farthest || t.latest-t.earliest > maxSpan {
		return fmt.Errorf("its times are out of range: a history spans at most 10 years, and counts in seconds up to %d", farthest/time.Second)
	}
	return nil
}

// settle returns the history's origin, and what to take off every time so that
// it counts from there. Neither depends on the order of the lines.
func (t *timeline) settle() (origin time.Time, shift time.Duration) {
	switch {
	case t.declared:
		return t.origin, 0
	case t.dates:
		return t.origin.Add(t.earliest).UTC(), t.earliest
	case t.earliest >= unixEra:
		shift = t.earliest.Truncate(time.Second)
		return time.Unix(0, int64(shift)).UTC(), shift
	}
	return time.Time{}, 0
}
