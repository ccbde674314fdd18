package httpconn

import (
	"bufio"
	"bytes"
	"iter"
	"strconv"
	"strings"
)

const (
	maxHeaderBytes = 32 << 10
	// chunked and unknownLength are the lengths of bodies that state none.
	chunked, unknownLength = -1, -2
)

// header is a reply's fields as they came. Few are ever looked at, so nothing is
// done to the others.
type header struct {
	text   []byte
	fields []field
}

// field is where a name begins in the text, where its value does, and where that ends.
type field struct{ name, value, end int }

func (h *header) reset() { h.text, h.fields = h.text[:0], h.fields[:0] }

func (h *header) add(name, value []byte) {
	from := len(h.text)
	h.text = append(append(h.text, name...), value...)
	h.fields = append(h.fields, field{from, from + len(name), len(h.text)})
}

// values yields those of the fields that have a name, in any letter case.
func (h *header) values(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, f := range h.fields {
			if f.value-f.name == len(name) && equalFold(h.text[f.name:f.value], name) && !yield(h.text[f.value:f.end]) {
				return
			}
		}
	}
}

func equalFold(text []byte, word string) bool {
	return string(text) == word || len(text) == len(word) && strings.EqualFold(string(text), word)
}

func (h *header) first(name string) []byte {
	for value := range h.values(name) {
		return value
	}
	return nil
}

// lists reports whether a word is in a field's list.
func (h *header) lists(name, word string) bool {
	for value := range h.values(name) {
		for item := range bytes.SplitSeq(value, []byte(",")) {
			if equalFold(bytes.TrimSpace(item), word) {
				return true
			}
		}
	}
	return false
}

// read adds fields up to a blank line, and reports whether they were well formed.
func (h *header) read(reader *bufio.Reader) bool {
	for room := maxHeaderBytes; ; {
		line, err := reader.ReadSlice('\n')
		colon := bytes.IndexByte(line, ':')
		switch room -= len(line); {
		case err != nil || room < 0:
			return false
		case string(line) == "\r\n" || string(line) == "\n":
			return true
		case (line[0] == ' ' || line[0] == '\t') && len(h.fields) > 0:
			// An old server may fold a long value over several lines.
			h.text = append(append(h.text, ' '), bytes.TrimSpace(line)...)
			h.fields[len(h.fields)-1].end = len(h.text)
		case colon <= 0:
			return false
		default:
			h.add(bytes.TrimSpace(line[:colon]), bytes.TrimSpace(line[colon+1:]))
		}
	}
}

// bodyLength is not ok where the fields leave in doubt where the body ends.
func (h *header) bodyLength() (length int, ok bool) {
	length = unknownLength
	for value := range h.values("Content-Length") {
		stated, err := strconv.ParseUint(string(value), 10, strconv.IntSize-1)
		if err != nil || length >= 0 && length != int(stated) {
			return 0, false
		}
		length = int(stated)
	}
	for value := range h.values("Transfer-Encoding") {
		if equalFold(value, "chunked") {
			length = chunked
		} else if !equalFold(value, "identity") {
			return 0, false
		}
	}
	return length, true
}

// readStatus returns zero unless it reads a status line of HTTP/1.
func readStatus(reader *bufio.Reader) (status int, oldVersion bool) {
	const shape = "HTTP/1.1 200"
	line, err := reader.ReadSlice('\n')
	if len(line) <= len("\r\n") && err == nil {
		// Some servers end a body with a line break that its length does not count.
		line, err = reader.ReadSlice('\n')
	}
	if err != nil || len(line) <= len(shape) || string(line[:7]) != shape[:7] || line[8] != ' ' || line[len(shape)] > ' ' {
		return 0, false
	}
	code, _ := strconv.ParseUint(string(line[9:len(shape)]), 10, 0)
	return int(code), line[7] == '0'
}
