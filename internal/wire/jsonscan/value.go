package jsonscan

import (
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Value is a JSON value as it was written, or empty for none.
type Value string

// Null is JSON's null.
const Null Value = "null"

// Parsed returns the value for queries.
func (v Value) Parsed() gjson.Result { return gjson.Parse(string(v)) }

// unescaped has what each escape of one letter stands for.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// Text returns a string's text, and nothing for any other value.
func (v Value) Text() string {
	if v == "" || v[0] != '"' {
		return ""
	}
	inner := string(v[1 : len(v)-1])
	if strings.IndexByte(inner, '\\') < 0 {
		return inner
	}
	text, length := make([]byte, len(inner)), 0
	for at := 0; at < len(inner); at, length = at+1, length+1 {
		c := inner[at]
		if c == '\\' {
			at++
			if c = unescaped[inner[at]]; c == 0 {
				return v.Parsed().Str
			}
		}
		text[length] = c
	}
	// Nothing else has the bytes, so they need no second copy.
	return unsafe.String(&text[0], length)
}

// Scalar returns a string's text, or a number as it was written.
func (v Value) Scalar() string {
	if v != "" && (v[0] == '-' || v[0]-'0' <= 9) {
		return string(v)
	}
	return v.Text()
}
