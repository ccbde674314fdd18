// Package jsonscan checks a JSON text and picks values out of it in one pass,
// without copying. Every answer of a load is read this way: with a library that
// takes a pass for each level, reading cost more than a fifth of a call.
package jsonscan

import (
	"iter"
	"strings"
)

// maxDepth is encoding/json's limit on nesting.
const maxDepth = 10_000

// Scanner walks a text. What it yields means nothing unless [Scanner.Valid] then holds.
type Scanner struct {
	text      string
	at, depth int
	broken    bool
}

// New returns a scanner at the text's one value.
func New(text string) Scanner {
	s := Scanner{text: text}
	s.skipSpace()
	return s
}

// Valid reports whether the whole text has been read, and was JSON.
func (s *Scanner) Valid() bool { return !s.broken && s.at > 0 && s.at == len(s.text) }

// Peek returns the first byte of the next value, or zero at the end.
func (s *Scanner) Peek() byte {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

// Members reads the next value and, if that is an object, yields its keys. The loop's
// body may read the member's value, and must not leave the loop.
func (s *Scanner) Members() iter.Seq[string] {
	return func(yield func(string) bool) {
		for more := s.open('{'); more; more = s.next('}') {
			key := s.key()
			before := s.at
			if yield(key); s.at == before {
				s.skip()
			}
		}
	}
}

// Elements is [Scanner.Members] for an array. The loop's body must read each element.
func (s *Scanner) Elements() func(yield func() bool) {
	return func(yield func() bool) {
		for more := s.open('['); more; more = s.next(']') {
			yield()
		}
	}
}

// Value reads the next value.
func (s *Scanner) Value() Value {
	from := s.at
	s.skip()
	return s.Since(from)
}

// Text reads the next value, and returns what [Value.Text] would.
func (s *Scanner) Text() string {
	if s.Peek() != '"' {
		s.skip()
		return ""
	}
	from := s.at
	escaped := s.skipString()
	end := s.at
	switch s.skipSpace(); {
	case s.broken:
		return ""
	case escaped:
		return Value(s.text[from:end]).Text()
	}
	return s.text[from+1 : end-1]
}

// Place returns where the next value begins.
func (s *Scanner) Place() int { return s.at }

// Since returns the value that has been read from a place.
func (s *Scanner) Since(place int) Value {
	if s.broken {
		return ""
	}
	end := s.at
	for s.text[end-1] <= ' ' {
		end--
	}
	return Value(s.text[place:end])
}

// open enters a container of one kind, or skips any other value. It reports whether there is a first item.
func (s *Scanner) open(bracket byte) bool {
	if s.Peek() != bracket {
		s.skip()
		return false
	}
	if s.depth++; s.depth > maxDepth {
		s.fail()
		return false
	}
	s.step()
	// Each closing bracket is two characters after its opening one.
	return s.Peek() != bracket+2 || s.next(bracket+2)
}

// next passes what follows an item, and reports whether there is another.
func (s *Scanner) next(closing byte) bool {
	switch s.Peek() {
	case ',':
		s.step()
		return true
	case closing:
		s.depth--
		s.step()
	default:
		s.fail()
	}
	return false
}

func (s *Scanner) key() string {
	// Most keys are short and plain, with no space about their colon.
	if text, from := s.text, s.at+1; from+2*wordSize+3 <= len(text) && text[from-1] == '"' {
		length := ordinaryBytes(wholeWordAt(text, from))
		if length == wordSize {
			length += ordinaryBytes(wholeWordAt(text, from+wordSize))
		}
		if end := from + length; text[end:end+2] == `":` && text[end+2] > ' ' {
			s.at = end + 2
			return text[from:end]
		}
	}
	isString, key := s.Peek() == '"', s.Text()
	if !isString || s.Peek() != ':' {
		s.fail()
		return ""
	}
	s.step()
	return key
}

func (s *Scanner) skip() {
	switch s.Peek() {
	case '"':
		s.skipString()
	case '{':
		for more := s.open('{'); more; more = s.next('}') {
			s.key()
			s.skip()
		}
	case '[':
		for more := s.open('['); more; more = s.next(']') {
			s.skip()
		}
	case 't':
		s.skipWord("true")
	case 'f':
		s.skipWord("false")
	case 'n':
		s.skipWord("null")
	default:
		s.skipNumber()
	}
	s.skipSpace()
}

func (s *Scanner) skipWord(word string) {
	if strings.HasPrefix(s.text[s.at:], word) {
		s.at += len(word)
	} else {
		s.fail()
	}
}

func (s *Scanner) skipNumber() {
	if s.take('-'); !s.take('0') {
		s.skipDigits()
	}
	if s.take('.') {
		s.skipDigits()
	}
	if s.take('e') || s.take('E') {
		_ = s.take('+') || s.take('-')
		s.skipDigits()
	}
}

func (s *Scanner) skipDigits() {
	from := s.at
	for s.Peek()-'0' <= 9 {
		s.at++
	}
	if s.at == from {
		s.fail()
	}
}

func (s *Scanner) take(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *Scanner) step() {
	s.at++
	s.skipSpace()
}

var isSpace = [256]bool{' ': true, '\n': true, '\t': true, '\r': true}

func (s *Scanner) skipSpace() {
	for s.at < len(s.text) && isSpace[s.text[s.at]] {
		s.at++
	}
}

// fail goes to the end, where every further read fails too.
func (s *Scanner) fail() { s.broken, s.at = true, len(s.text) }

// Valid reports whether a text is JSON.
func Valid(text string) bool {
	s := New(text)
	s.skip()
	return s.Valid()
}
