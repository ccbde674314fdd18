package phrase_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

func TestMaskBlanksIdsAndNumbersOnly(t *testing.T) {
	for text, want := range map[string]string{
		"task t1-82 is held by agent:c1.a5 until 14:31:47.290Z.": "task # is held by # until #.",
		`{"error":"lease lost","id":"9f3a","attempt":3}`:         `{"error":"lease lost","id":"#","attempt":#}`,
		"HTTP 404: no task 17":                                   "HTTP 404: no task #",
		"shard 3 is moving":                                      "shard # is moving",
		"tâche 12: déjà prise (essai)":                           "tâche #: déjà prise (essai)",
		"":                                                       "",
	} {
		if got := phrase.Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestClipLeavesOneShortPrintableLine(t *testing.T) {
	if got, want := phrase.Clip(" no\r\n\x1b[2Jlease\u202e\xff "), "no [2Jlease \ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	long := phrase.Clip(strings.Repeat("é", 1000))
	if len(long) > phrase.MaxBytes || !utf8.ValidString(long) || !strings.HasSuffix(long, "é…") {
		t.Errorf("a long text became %q", long)
	}
	if phrase.Clip(long) != long {
		t.Error("clipping twice changed the text")
	}
}
