// Package phrase makes a target's own words fit to store, show and count. It
// does not know what they mean, and leaves secrets to its callers.
package phrase

import (
	"slices"
	"strings"
	"unicode"
)

// MaxBytes is the most that is kept of one answer.
const MaxBytes = 300

const ellipsis = "…"

// Clip is [ClipTo] with the limit of [MaxBytes].
func Clip(text string) string { return ClipTo(text, MaxBytes) }

// ClipTo returns text as one line of printable UTF-8, of at most limit bytes. The
// line is a copy, so keeping it does not keep a large reply in memory. Secrets must
// be taken out first, since clipping could leave half of one.
func ClipTo(text string, limit int) string {
	printable := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
	line := strings.Join(strings.Fields(printable), " ")
	if len(line) > limit {
		return strings.ToValidUTF8(line[:limit-len(ellipsis)], "") + ellipsis
	}
	return strings.Clone(line)
}

// Mask puts # in the place of every word with a digit in it, which is how ids,
// numbers, times and addresses look. Answers that differ only in those then read
// the same. The quotes, brackets and punctuation around such a word stay, and so
// does a code that says what kind of answer it is, as in "HTTP 404".
func Mask(text string) string {
	var masked strings.Builder
	var previous string
	for len(text) > 0 {
		end := strings.IndexFunc(text, separates)
		if end < 0 {
			end = len(text)
		}
		word := strings.TrimRight(text[:end], ".:!?")
		if strings.ContainsAny(word, "0123456789") && !slices.Contains(beforeCodes, previous) {
			// A number in JSON follows its key's colon with no space.
			masked.WriteString(word[:len(word)-len(strings.TrimLeft(word, ":"))] + "#")
		} else {
			masked.WriteString(word)
		}
		end = min(end+1, len(text))
		masked.WriteString(text[len(word):end])
		text, previous = text[end:], word
	}
	return masked.String()
}

var beforeCodes = []string{"HTTP", "SQLSTATE", "status", "code"}

func separates(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`()[]{}<>,;=", r) }
