package scenario

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func isDuration(t reflect.Type) bool {
	return t == reflect.TypeFor[Duration]() || t == reflect.TypeFor[time.Duration]()
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

func parseBasic(text string, v reflect.Value) error {
	switch {
	case isDuration(v.Type()):
		length, err := ParseDuration(text)
		v.SetInt(int64(length))
		return err
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		value, known := booleans[tidy(text)]
		if !known {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		v.SetBool(value)
	case v.CanFloat():
		number, percent := strings.CutSuffix(tidy(text), "%")
		value, ok := parseNumber(number)
		if !ok {
			return fmt.Errorf("%q is not a number such as 3 or 0.5", text)
		}
		if percent {
			value /= 100
		}
		v.SetFloat(value)
	default:
		return parseWhole(text, v)
	}
	return nil
}

// thousands matches 1.000, which is one to some and a thousand to others.
var thousands = regexp.MustCompile(`^\d{1,3}\.\d{3}$`)

func parseWhole(text string, v reflect.Value) error {
	digits := strings.TrimPrefix(strings.ReplaceAll(tidy(text), "_", ""), "+")
	// 1e3 and 200.0 are whole too, as far as a float holds them exactly.
	if value, ok := parseNumber(digits); ok && math.Abs(value) < 1<<53 && !thousands.MatchString(digits) {
		digits = formatNumber(value)
	}
	if v.CanUint() {
		value, err := strconv.ParseUint(digits, 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number from 0 to %d", text, uint64(math.MaxUint64)>>(64-v.Type().Bits()))
		}
		v.SetUint(value)
		return nil
	}
	value, err := strconv.ParseInt(digits, 10, v.Type().Bits())
	if err != nil {
		return fmt.Errorf("%q is not a whole number such as 1000", text)
	}
	v.SetInt(value)
	return nil
}

// tidy drops letter case and every kind of space around and within a value.
func tidy(text string) string { return strings.Join(strings.Fields(strings.ToLower(text)), " ") }

// parseNumber takes no comma, which is a decimal point to some and a separator to others.
func parseNumber(text string) (float64, bool) {
	value, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

func formatNumber(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

var perSecond = regexp.MustCompile(` ?/ ?s(ec|econd)?$`)

func parseRate(text string) (Rate, error) {
	if tidy(text) == "max" {
		return MaxRate, nil
	}
	value, ok := parseNumber(perSecond.ReplaceAllString(tidy(text), ""))
	if !ok || value < 0 || value > maxRate {
		return 0, fmt.Errorf("%q is not a rate: give tasks a second from 0 to %.0f, or max", text, maxRate)
	}
	return Rate(value), nil
}

func parseSize(text string) (Size, error) {
	size, err := humanize.ParseBytes(strings.TrimSuffix(strings.TrimSuffix(strings.ReplaceAll(tidy(text), "_", ""), "ytes"), "yte"))
	if err != nil || size > 1<<53 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%q is not a size such as 256, 4KB or 1.5GiB", text)
	}
	return Size(size), nil
}
