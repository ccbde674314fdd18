// Package secrets tells which names hold secrets, takes secrets out of text, and
// expands the ${NAME} references that stand for them.
package secrets

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Masked stands in the place of a secret that has no name.
const Masked = "***"

// shortest is the length under which a value would match all over any text.
const shortest = 4

const certain = `pass(word|wd|phrase)|token|secret|(api|access|private|secret)[_.-]?key|authorization|cookie|(^|[_.-])((require|pg)?pass|pwd|jwt)`

var (
	flagName = regexp.MustCompile(`(?i)(` + certain + `)$`)
	anyName  = regexp.MustCompile(`(?i)(` + certain + `|pass|(^|[_.-])(key|auth|sig)|signature|credentials?)$`)
)

// IsName reports whether a header, variable or query key is named like a secret.
func IsName(name string) bool { return anyName.MatchString(name) }

// IsFlag is IsName for a program's flags, where --key, --auth and the like take a
// file or a method.
func IsFlag(name string) bool { return flagName.MatchString(name) }

// Replacer puts a stand-in for each secret, also where it is escaped for a URL,
// for Go or for JSON.
func Replacer(standIns map[string]string) *strings.Replacer {
	spelled := map[string]string{}
	for _, secret := range slices.Sorted(maps.Keys(standIns)) {
		for _, spelling := range spellings(secret) {
			if len(secret) >= shortest && len(spelling) >= shortest {
				spelled[spelling] = standIns[secret]
			}
		}
	}
	// The longest goes first, so that no part of it is left by a shorter one.
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	var pairs []string
	for _, spelling := range slices.SortedFunc(maps.Keys(spelled), longestFirst) {
		pairs = append(pairs, spelling, spelled[spelling])
	}
	return strings.NewReplacer(pairs...)
}

// Masker replaces each secret, and each word of one such as the token of
// "Bearer token", with [Masked].
func Masker(secrets []string) *strings.Replacer {
	standIns := map[string]string{}
	for _, secret := range secrets {
		for _, part := range append(strings.Fields(secret), secret) {
			standIns[part] = Masked
		}
	}
	return Replacer(standIns)
}

func spellings(secret string) []string {
	plain := []string{secret}
	if unescaped, err := url.PathUnescape(secret); err == nil {
		plain = append(plain, unescaped)
	}
	var all []string
	for _, text := range plain {
		all = append(all, text, url.QueryEscape(text), url.PathEscape(text), url.User(text).String(),
			unquoted(strconv.Quote(text)), inJSON(text), inJSON(inJSON(text)),
			slashesEscaped.Replace(inJSON(text)), symbolsEscaped.Replace(inJSON(text)))
	}
	return all
}

// PHP's JSON also escapes slashes, and .NET's several symbols, in capitals.
var (
	slashesEscaped = strings.NewReplacer("/", `\/`)
	symbolsEscaped = strings.NewReplacer("+", `\u002B`, "'", `\u0027`, "`", `\u0060`, `\"`, `\u0022`, `\u003c`, `\u003C`, `\u003e`, `\u003E`)
)

func inJSON(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return unquoted(string(quoted))
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }
