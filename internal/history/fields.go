package history

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// field is a key of a line.
type field uint8

const (
	fieldAgent field = iota
	fieldOp
	fieldTask
	fieldStart
	fieldEnd
	fieldOutcome
	fieldLease
	fieldToken
	fieldStatus
	fieldHolder
	fieldDeadline
	fieldDeadlineStep
	fieldTargetTask
	fieldRequest
	fieldReplica
	fieldAnswer
	fieldReported
	fieldEvent
	fieldVersion
	// The options, and what else came later, are last.
	fieldDelay
	fieldGroup
	fieldUnique
	fieldPriority
	fieldMax
	fieldWait
	fieldBy
	fieldCount
)

var fieldNames = [fieldCount]string{
	"agent", "op", "task", "start", "end", "outcome", "lease", "token", "status", "holder",
	"deadline", "deadline_step", "target_task", "request", "replica", "answer", "reported", "event", "leasesoak_history",
	"delay", "group", "unique", "priority", "max", "wait", "by",
}

func (f field) String() string { return fieldNames[f] }

// none stands for a task or status that a line needs and a run was never told.
// An empty text would not do: that is how a user's mistake looks.
const none = "(none)"

// fields are the values of one line, as text. Null and "" count as absent. The first error
// is kept, so that a caller can read every field and check for an error once.
type fields struct {
	values [fieldCount]string
	err    error
}

// splitFields ignores keys that it does not know: they are the user's own.
func splitFields(line []byte) (f fields) {
	if line[0] != '{' || !json.Valid(line) {
		f.err = notAnObject(line)
		return f
	}
	gjson.ParseBytes(line).ForEach(func(key, value gjson.Result) bool {
		if index := slices.Index(fieldNames[:], normalKey(key.Str)); index >= 0 {
			f.set(field(index), value)
		}
		return f.err == nil
	})
	return f
}

func notAnObject(line []byte) error {
	switch {
	case line[0] == '[':
		return errors.New("a JSON array, where one object a line is due (jq -c '.[]' converts it)")
	case line[0] != '{':
		return fmt.Errorf("%.20q is not a JSON object, and a history has one on each line", line)
	case bytes.Contains(line, []byte("}\r{")):
		return errors.New("lines end in a bare carriage return, and must end in LF or CRLF")
	}
	return fmt.Errorf("not one whole JSON object: %w", json.Unmarshal(line, &struct{}{}))
}

func normalKey(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

func (f *fields) set(key field, value gjson.Result) {
	switch {
	case value.Type == gjson.Null:
	case key == fieldAnswer:
		// It is only ever shown, so any value will do, of any length.
		f.values[key] = phrase.Clip(value.String())
	case key >= fieldDelay && (value.Type != gjson.Number && value.Type != gjson.String || len(value.Raw) > maxValueBytes || f.has(key)):
		// No option looks like this, so the key is the user's own.
	case f.has(key):
		f.fail(fmt.Errorf("%q is given twice", key))
	case value.Type == gjson.Number:
		f.values[key] = value.Raw
	case value.Type == gjson.String:
		f.values[key] = value.Str
	default:
		f.fail(fmt.Errorf("%q must be a string or a number", key))
	}
	if len(f.values[key]) > maxValueBytes {
		f.fail(fmt.Errorf("%q is longer than the limit of %d bytes", key, maxValueBytes))
	}
}

func (f *fields) has(key field) bool { return f.values[key] != "" }

func (f *fields) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// reject reports a fault in a value, if there is one.
func (f *fields) reject(key field, err error) {
	if err != nil {
		f.fail(fmt.Errorf("%s %.60q %w", key, f.values[key], err))
	}
}

func (f *fields) need(who string, keys ...field) {
	for _, key := range keys {
		if !f.has(key) {
			f.fail(fmt.Errorf("%q is missing, and %s needs it", key, who))
		}
	}
}

// name returns a copy, so that it does not keep its whole line in memory.
func (f *fields) name(key field) string {
	if key == fieldTask && f.values[key] == none {
		return ""
	}
	if !utf8.ValidString(f.values[key]) {
		f.reject(key, errors.New("is not UTF-8"))
	}
	return strings.Clone(f.values[key])
}

func (f *fields) word(key field, into encoding.TextUnmarshaler) {
	if !f.has(key) {
		return
	}
	if err := into.UnmarshalText([]byte(f.values[key])); err != nil {
		f.fail(fmt.Errorf("%s %w", key, err))
	}
}

func (f *fields) instant(key field, times *timeline) instant {
	at, err := times.parse(strings.TrimSpace(f.values[key]))
	f.reject(key, err)
	return at
}

// shift reads a length that may have a sign.
func (f *fields) shift(key field) time.Duration {
	text, back := strings.CutPrefix(strings.TrimSpace(f.values[key]), "-")
	f.values[key] = strings.TrimPrefix(text, "+")
	length := f.length(key)
	if length == 0 {
		f.fail(fmt.Errorf("%q must say how many seconds the clock was ahead, or with a minus sign, behind", key))
	}
	if back {
		return -length
	}
	return length
}

// length reads a number of seconds, or a length with its unit.
func (f *fields) length(key field) time.Duration {
	if !f.has(key) {
		return 0
	}
	text := strings.TrimSpace(f.values[key])
	length, _, err := parseSeconds(text)
	if err != nil {
		length, err = time.ParseDuration(strings.ToLower(text))
	}
	if err != nil || length < 0 || length > maxSpan {
		f.reject(key, errors.New("is not a number of seconds between zero and 10 years"))
	}
	return length
}
