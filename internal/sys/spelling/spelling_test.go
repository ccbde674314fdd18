package spelling

import "testing"

func TestMisspeltIsStricterThanNearest(t *testing.T) {
	names := []string{"guarantees", "complete"}
	for word, want := range map[string][2]string{
		"guaranees":   {"guarantees", "guarantees"},
		"Complete":    {"complete", ""},
		"is_complete": {"complete", ""},
		"comment":     {"", ""},
	} {
		if got := [2]string{Nearest(word, names), Misspelt(word, names)}; got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}
