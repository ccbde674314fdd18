package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
)

// Strings are read a word of eight bytes at a time. A byte is marked by its high bit.
const (
	wordSize = 8
	ones     = 0x0101010101010101
	marks    = 0x80 * ones
)

// wordAt fills up with zeros past the end, which no string may hold.
func wordAt(text string, at int) uint64 {
	if at+wordSize <= len(text) {
		return wholeWordAt(text, at)
	}
	var last [wordSize]byte
	copy(last[:], text[at:])
	return binary.LittleEndian.Uint64(last[:])
}

func wholeWordAt(text string, at int) uint64 {
	return binary.LittleEndian.Uint64([]byte(text[at : at+wordSize]))
}

// ordinaryBytes counts those at the start of a word that stand for themselves in a string.
func ordinaryBytes(word uint64) int {
	// A byte borrows if it is a quote, a backslash or a control character. That can mark later bytes too, but never an earlier one.
	borrows := (word ^ '"'*ones - ones) | (word ^ '\\'*ones - ones) | (word - ' '*ones)
	return bits.TrailingZeros64(borrows&^word&marks) / 8
}

// unescaped has what each escape of one letter stands for.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *Scanner) skipString() (escaped bool) {
	text := s.text
	for at := s.at + 1; ; {
		ordinary := ordinaryBytes(wordAt(text, at))
		switch at += ordinary; {
		case ordinary == wordSize:
		case at < len(text) && text[at] == '"':
			s.at = at + 1
			return escaped
		case at < len(text) && text[at] == '\\' && isEscape(text[at+1:]):
			escaped, at = true, at+2
		default:
			s.fail()
			return false
		}
	}
}

// isEscape reports whether a text may follow a backslash.
func isEscape(text string) bool {
	if text != "" && unescaped[text[0]] != 0 {
		return true
	}
	return len(text) > 4 && text[0] == 'u' && strings.Trim(text[1:5], "0123456789abcdefABCDEF") == ""
}

// AppendText reads the next value and, if that is a string, appends its text. It makes room
// for all that is still unread, so that the one pass need not check for room.
func (s *Scanner) AppendText(out []byte) []byte {
	if s.Peek() != '"' {
		s.skip()
		return out
	}
	text, length := s.text, len(out)
	room := slices.Grow(out, len(text)-s.at+wordSize)
	room = room[:cap(room)]
	for at := s.at + 1; ; {
		word := wordAt(text, at)
		binary.LittleEndian.PutUint64(room[length:], word)
		ordinary := ordinaryBytes(word)
		switch at, length = at+ordinary, length+ordinary; {
		case ordinary == wordSize:
		case at+1 < len(text) && text[at] == '\\' && unescaped[text[at+1]] != 0:
			room[length] = unescaped[text[at+1]]
			at, length = at+2, length+1
		case at < len(text) && text[at] == '"':
			s.at = at
			s.step()
			return room[:length]
		default:
			// It has an escape by number, or is broken.
			return append(room[:len(out)], s.Value().Parsed().Str...)
		}
	}
}

// IsPlain reports whether a text is ASCII that a JSON string can hold as it is.
func IsPlain(text string) bool {
	for at := 0; at < len(text); at += wordSize {
		// The last word overlaps the one before, which is cheaper than filling it up.
		if word := wordAt(text, max(min(at, len(text)-wordSize), 0)); word&marks != 0 || ordinaryBytes(word) < min(wordSize, len(text)) {
			return false
		}
	}
	return true
}
