package httpconn

import (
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
	// lengths has a bit for the length of each name, which shows at once that most fields are not there.
	lengths uint64
}

// field is where a name and its value lie in the text.
type field struct{ name, nameEnd, value, end int }

func (h *header) add(name, value string) {
	from := len(h.text)
	h.text = append(append(h.text, name...), value...)
	h.note(field{from, from + len(name), from + len(name), len(h.text)})
}

func (h *header) note(f field) {
	h.fields, h.lengths = append(h.fields, f), h.lengths|lengthBit(f.nameEnd-f.name)
}

func (h *header) reset() { h.fields, h.lengths = h.fields[:0], 0 }

func lengthBit(length int) uint64 { return 1 << (length & 63) }

// values yields those of the fields that have a name, in any letter case.
func (h *header) values(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if h.lengths&lengthBit(len(name)) == 0 {
			return
		}
		for _, f := range h.fields {
			if f.nameEnd-f.name == len(name) && equalFold(h.text[f.name:f.nameEnd], name) && !yield(h.text[f.value:f.end]) {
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

// addLine takes a line of the text as a field, and reports whether it is well formed.
func (h *header) addLine(from, end int) bool {
	if first := h.text[from]; (first == ' ' || first == '\t') && len(h.fields) > 0 {
		// An old server may fold a long value over several lines.
		last := &h.fields[len(h.fields)-1]
		from, end = h.trim(from, end)
		h.text[last.end] = ' '
		last.end += 1 + copy(h.text[last.end+1:], h.text[from:end])
		return true
	}
	colon := bytes.IndexByte(h.text[from:end], ':')
	if colon <= 0 {
		return false
	}
	var f field
	f.name, f.nameEnd = h.trim(from, from+colon)
	f.value, f.end = h.trim(from+colon+1, end)
	h.note(f)
	return true
}

func (h *header) trim(from, end int) (int, int) {
	for from < end && h.text[from] <= ' ' {
		from++
	}
	for from < end && h.text[end-1] <= ' ' {
		end--
	}
	return from, end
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

// statusOf returns zero unless a whole line is a status line of HTTP/1.
func statusOf(line []byte) (status int, oldVersion bool) {
	const shape = "HTTP/1.1 200"
	if len(line) <= len(shape) || string(line[:7]) != shape[:7] || line[8] != ' ' || line[len(shape)] > ' ' {
		return 0, false
	}
	code, _ := strconv.ParseUint(string(line[9:len(shape)]), 10, 0)
	return int(code), line[7] == '0'
}
