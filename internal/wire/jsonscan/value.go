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

var backslash = [256]byte{'\\': 1}

// meanings has what each byte stands for, alone and after a backslash.
var meanings = func() (table [2][256]byte) {
	for c := range table[0] {
		table[0][c] = byte(c)
	}
	table[1] = unescaped
	return table
}()

// Text returns a string's text, and nothing for any other value.
func (v Value) Text() string {
	if v == "" || v[0] != '"' {
		return ""
	}
	inner := string(v[1 : len(v)-1])
	if strings.IndexByte(inner, '\\') < 0 {
		return inner
	}
	if strings.Contains(inner, `\u`) {
		return v.Parsed().Str
	}
	// JSON inside a string has an escape every few bytes, so a branch on them would often be guessed wrong.
	text, length := make([]byte, len(inner)), 0
	var escaping byte
	for _, c := range []byte(inner) {
		text[length] = meanings[escaping&1][c]
		escaping = backslash[c] &^ escaping
		length += int(1 - escaping)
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
