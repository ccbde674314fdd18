package jsonscan

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Value is a JSON value as it was written, or empty for none.
type Value string

// Null is JSON's null.
const Null Value = "null"

// Parsed returns the value for queries.
func (v Value) Parsed() gjson.Result { return gjson.Parse(string(v)) }

// Text returns a string's text, and nothing for any other value.
func (v Value) Text() string {
	if v == "" || v[0] != '"' {
		return ""
	}
	if inner := string(v[1 : len(v)-1]); strings.IndexByte(inner, '\\') < 0 {
		return inner
	}
	s := New(string(v))
	return string(s.AppendText(nil))
}

// Scalar returns a string's text, or a number as it was written.
func (v Value) Scalar() string {
	if v != "" && (v[0] == '-' || v[0]-'0' <= 9) {
		return string(v)
	}
	return v.Text()
}
