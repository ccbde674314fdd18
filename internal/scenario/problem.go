package scenario

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

// origin is where a value was written: a line of the file, or a flag.
type origin struct {
	line int
	flag string
}

// problem names the place, the key and the cause.
func (d *document) problem(at origin, key string, cause error) error {
	place := d.name
	switch {
	case at.flag != "":
		place = at.flag
	case at.line > 0:
		place = fmt.Sprintf("%s:%d", d.name, at.line)
	}
	if key != "" && place != "--"+key && place != "--set "+key {
		place += ": " + key
	}
	return placedError(longQuote.ReplaceAllString(secrets.MaskURLs(place+": "+cause.Error()), `$1…"`))
}

// longQuote cuts a value short only after masking, which needs a URL whole.
var longQuote = regexp.MustCompile(`("[^" ][^"]{79})[^"]{200,}"`)

type placedError string

func (e placedError) Error() string { return string(e) }

// KeyError is a mistake in the value of a dotted key such as "faults.0.kind".
// Loading turns the key into a line or a flag.
type KeyError struct {
	Key string
	Err error
	// against lists the other keys of a contradiction.
	against []string
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Err.Error() }

func wrong(key, format string, args ...any) *KeyError {
	return &KeyError{Key: key, Err: fmt.Errorf(format, args...)}
}

func (e *KeyError) given(keys ...string) *KeyError {
	e.against = keys
	return e
}

// locate blames a flag before the file, since a flag is the later change.
func (d *document) locate(e *KeyError) error {
	var at origin
	for _, key := range append([]string{e.Key}, e.against...) {
		if found := d.origins[key]; at == (origin{}) || at.flag == "" && found.flag != "" {
			at = found
		}
	}
	for key := e.Key; at == (origin{}) && strings.Contains(key, "."); {
		key = key[:strings.LastIndex(key, ".")]
		at = d.origins[key]
	}
	return d.problem(at, e.Key, e.Err)
}

func join(parent string, key any) string {
	if parent == "" {
		return fmt.Sprint(key)
	}
	return fmt.Sprint(parent, ".", key)
}
