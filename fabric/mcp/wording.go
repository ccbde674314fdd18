package mcp

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// wording is an error's words without what differs from call to call: # stands
// for an id or a number, and anyName for a holder.
type wording []string

const (
	anyName = "<name>"
	// nameMark holds a name's place until the text is cut into words.
	nameMark = "\x00"
	// longestWording is the most words that are learned as one refusal.
	longestWording = 200
)

var (
	// beforeCodes are followed by a number that is the error's meaning, and so is not masked.
	beforeCodes = []string{"code", "error", "status", "http"}
	// vagueWords are all that a server says when it hides why a call went wrong.
	vagueWords = strings.Fields(`# ` + anyName + ` a an the in on of for to has with while error exception internal server
		unexpected unknown occurred failed failure fail something went wrong invalid bad params parameters request
		mcp tool call calling executing execution operation task please try again later database storage backend upstream
		admit_task claim heartbeat complete release invalidate_task get_task`)
)

// wordingOf takes the words of an error about the task with that id, from which
// secrets are gone. Holders need be named only for a wording that is to be learned.
func wordingOf(text, id string, holders ...string) wording {
	text = replaceWhole(text, id, "0")
	for _, holder := range holders {
		marks := slices.Repeat([]string{nameMark}, len(strings.FieldsFunc(holder, endsWord)))
		text = replaceWhole(text, holder, strings.Join(marks, " "))
	}
	var words wording
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), endsWord) {
		switch word = strings.Trim(word, ".:!?"); {
		case word == "":
		case strings.Contains(word, nameMark):
			words = append(words, anyName)
		case len(words) > 0 && slices.Contains(beforeCodes, words[len(words)-1]) && len(word) <= len("-32602"):
			words = append(words, word)
		default:
			words = append(words, phrase.Mask(word))
		}
		if len(words) > longestWording {
			break
		}
	}
	return words
}

func endsWord(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'`()[]{}<>,;=\\", r) }

// replaceWhole replaces name wherever it is not part of a longer one.
func replaceWhole(text, name, with string) string {
	if name == "" {
		return text
	}
	joins := func(r rune, _ int) bool { return r == '-' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, name)
		if out.WriteString(before); !found {
			return out.String()
		}
		if joins(utf8.DecodeLastRuneInString(out.String())) || joins(utf8.DecodeRuneInString(after)) {
			out.WriteString(name)
		} else {
			out.WriteString(with)
		}
		text = after
	}
}

// fits reports whether w is an instance of a learned wording.
func (w wording) fits(learned wording) bool {
	return slices.EqualFunc(w, learned, func(said, known string) bool { return said == known || known == anyName })
}

// isDistinctive reports whether the words could tell a refusal from a failure.
func (w wording) isDistinctive() bool {
	return len(w) <= longestWording && slices.ContainsFunc(w, func(word string) bool {
		return !slices.Contains(vagueWords, word) && !strings.HasPrefix(word, "-32")
	})
}

// MarshalText keeps a stored profile readable.
func (w wording) MarshalText() ([]byte, error) { return []byte(strings.Join(w, " ")), nil }

// UnmarshalText reads what MarshalText wrote.
func (w *wording) UnmarshalText(text []byte) error {
	*w = strings.Fields(string(text))
	return nil
}
