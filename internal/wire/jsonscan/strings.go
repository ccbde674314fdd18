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
	at, copied := copyQuoted(room[length:], text[s.at+1:])
	for at, length = at+s.at+1, length+copied; ; {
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

// bytesThatAre marks exactly the bytes of a word that have a value.
func bytesThatAre(value byte, word uint64) uint64 {
	word ^= uint64(value) * ones
	return ^(word&^marks + 0x7f*ones | word) & marks
}

// copyQuoted unescapes the start of a string, as far as only quotes are escaped, as they are in JSON
// that holds JSON. It takes a whole word at each step, so the processor need not wait for the step before.
func copyQuoted(room []byte, text string) (read, written int) {
	// carried marks the first byte if the word before ended in a backslash.
	var carried uint64
	for ; read+wordSize <= len(text); read += wordSize {
		word := wholeWordAt(text, read)
		slashes := bytesThatAre('\\', word)
		if hasControl := (word-' '*ones)&^word&marks != 0; hasControl || bytesThatAre('"', word) != slashes<<8|carried {
			break
		}
		carried = slashes >> 56
		kept := wordSize
		for ; slashes != 0; kept-- {
			// The bytes after the first backslash move down over it.
			before := slashes&-slashes>>7 - 1
			word, slashes = word&before|word>>8&^before, slashes&(slashes-1)>>8
		}
		binary.LittleEndian.PutUint64(room[written:], word)
		written += kept
	}
	return read - int(carried>>7), written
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
