package history

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const nanosecondDigits = 9

var (
	errNotSeconds = errors.New("is not a number of seconds")
	errTooLarge   = errors.New("is too large for a number of seconds (milliseconds must be divided by 1000)")
)

// parseSeconds reads a decimal number exactly, which a float64 cannot do for a
// Unix time. It returns the whole nanoseconds on either side of the value.
func parseSeconds(text string) (floor, ceiling time.Duration, err error) {
	digits, negative := strings.CutPrefix(text, "-")
	var exponent int64
	if at := strings.IndexAny(digits, "eE"); at >= 0 {
		if exponent, err = strconv.ParseInt(digits[at+1:], 10, 10); err != nil {
			return 0, 0, errNotSeconds
		}
		digits = digits[:at]
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	digits = whole + fraction
	if digits == "" || strings.ContainsFunc(digits, func(c rune) bool { return c < '0' || c > '9' }) {
		return 0, 0, errNotSeconds
	}
	point := max(len(whole)+int(exponent)+nanosecondDigits, 0)
	for i := range point {
		var digit time.Duration
		if i < len(digits) {
			digit = time.Duration(digits[i] - '0')
		}
		if floor > (math.MaxInt64-digit)/10 {
			return 0, 0, errTooLarge
		}
		floor = floor*10 + digit
	}
	ceiling = floor
	if point < len(digits) && strings.Trim(digits[point:], "0") != "" && ceiling < math.MaxInt64 {
		ceiling++
	}
	if negative {
		return -ceiling, -floor, nil
	}
	return floor, ceiling, nil
}

// appendSeconds writes what parseSeconds reads back unchanged.
func appendSeconds(buf []byte, d time.Duration) []byte {
	if d < 0 {
		buf, d = append(buf, '-'), -max(d, -math.MaxInt64)
	}
	buf = strconv.AppendInt(buf, int64(d/time.Second), 10)
	if d%time.Second == 0 {
		return buf
	}
	// The leading 1 keeps the fraction's zeros, and then makes way for the point.
	point := len(buf)
	buf = strconv.AppendInt(buf, int64(time.Second+d%time.Second), 10)
	buf[point] = '.'
	return bytes.TrimRight(buf, "0")
}

// roundedTo returns the coarsest unit that a time with this fraction of a second
// may have been rounded to. Trailing zeros prove nothing, since many formats
// pad; nor do digits below a microsecond, which a float64 invents.
func roundedTo(fraction time.Duration) time.Duration {
	step := time.Second
	for step > time.Microsecond && fraction%step != 0 {
		step /= 10
	}
	return step
}
