// Package spelling matches what people type to the names that they may have
// meant. It does not know what the names are for.
package spelling

import (
	"fmt"
	"slices"
	"strings"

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

// Nearest returns the first of the names that are fewest slips away from word,
// or "" if none is near.
func Nearest(word string, names []string) string {
	folded := Fold(word)
	best, least := "", min(len(folded)/3, 3)+2
	for _, name := range names {
		if len(folded) > len(name)+least {
			continue
		}
		if distance := levenshtein.ComputeDistance(folded, Fold(name)); distance < least {
			best, least = name, distance
		}
	}
	return best
}
