// Package spelling matches what people type to the names that they may have
// meant. It does not know what the names are for.
package spelling

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Fold makes max_outage, max-outage and MaxOutage one name.
func Fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// Choose returns the name that word spells, or an error with the nearest one.
func Choose(what, word string, names []string) (string, error) {
	folded := Fold(word)
	if i := slices.IndexFunc(names, func(name string) bool { return Fold(name) == folded }); i >= 0 {
		return names[i], nil
	}
	if len(names) == 0 {
		return "", fmt.Errorf("unknown %s %q: there are none to set", what, word)
	}
	if near := Nearest(word, names); near != "" {
		return "", fmt.Errorf("unknown %s %q: did you mean %q?", what, word, near)
	}
	return "", fmt.Errorf("unknown %s %q: use one of %s", what, word, strings.Join(names, ", "))
}

// Nearest returns the name that word most likely means, or "" if none is near.
// A longer word may have more slips, and case and separators do not count.
func Nearest(word string, names []string) string {
	return closest(word, names, min(len(Fold(word))/3, 3)+1, Fold)
}

// Misspelt returns the name that word is one or two slips away from, or "". It is
// stricter than [Nearest], for places where unknown words are allowed.
func Misspelt(word string, names []string) string {
	if near := closest(word, names, 2, strings.ToLower); !strings.EqualFold(near, word) {
		return near
	}
	return ""
}

// closest returns the first of the names that are fewest slips away, if within the limit.
func closest(word string, names []string, slips int, fold func(string) string) (best string) {
	word = fold(word)
	for _, name := range names {
		// The length alone rules out a huge word, which would be slow to compare.
		if utf8.RuneCountInString(word) > len(name)+slips {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, fold(name)); distance <= slips {
			best, slips = name, distance-1
		}
	}
	return best
}
