package templated

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric/custom"
)

const anyStatus = -1

// rule is one of [custom.Rules].
type rule struct {
	status  int
	clauses []func(*Reply) bool
	// readsJSON says that a clause has a path, and affirms that one needs
	// something to be present.
	readsJSON, affirms bool
	// beyondASCII says that the rule has letters which other character sets spell otherwise.
	beyondASCII bool
}

type rules []rule

func parseRules(texts custom.Rules) (rules, error) {
	parsed := make(rules, len(texts))
	for i, text := range texts {
		parsed[i] = rule{status: anyStatus, beyondASCII: utf8.RuneCountInString(text) < len(text)}
		for clause := range strings.SplitSeq(text, " and ") {
			if !parsed[i].add(strings.TrimSpace(clause)) {
				return nil, fmt.Errorf(`%q is not a rule: write one status, "has PATH", "no PATH", "PATH = VALUE" or "says TEXT", or join them with "and"`, text)
			}
		}
	}
	return parsed, nil
}

// add reports whether the clause is well formed.
func (r *rule) add(clause string) bool {
	if status, err := strconv.ParseUint(clause, 10, 10); err == nil && r.status == anyStatus {
		r.status = int(status)
		return true
	}
	word, rest, _ := strings.Cut(clause, " ")
	word, rest = strings.ToLower(word), strings.TrimSpace(rest)
	if word == "says" {
		text := unquote(rest)
		r.affirms = true
		r.clauses = append(r.clauses, func(got *Reply) bool {
			return strings.Contains(got.Body, text) || strings.Contains(got.Stderr, text)
		})
		return text != ""
	}
	r.readsJSON = true
	if word == "has" || word == "no" {
		r.affirms = r.affirms || word == "has"
		r.clauses = append(r.clauses, func(got *Reply) bool { return present(got.at(rest)) == (word == "has") })
		return rest != "" && !strings.ContainsAny(rest, " =")
	}
	path, value, compares := strings.Cut(clause, "=")
	path, value = strings.TrimSpace(path), unquote(strings.TrimSpace(strings.TrimPrefix(value, "=")))
	r.affirms = true
	r.clauses = append(r.clauses, func(got *Reply) bool {
		found := got.at(path)
		return found.Exists() && (found.Raw == value || found.Type == gjson.String && found.Str == value)
	})
	return compares && path != "" && !strings.ContainsAny(path, " !<>")
}

func unquote(text string) string {
	if len(text) >= 2 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0] {
		return text[1 : len(text)-1]
	}
	return text
}

func present(value gjson.Result) bool { return value.Type != gjson.Null && value.Type != gjson.False }

func (r rule) matches(got *Reply) bool {
	switch {
	case r.status != anyStatus && r.status != got.Status:
		return false
	case r.readsJSON && got.garbled:
		return false
	// Without a status, a rule must not mistake an error page for an answer.
	case r.status == anyStatus && (got.Aside || got.Err != nil && !r.affirms):
		return false
	}
	return !slices.ContainsFunc(r.clauses, func(holds func(*Reply) bool) bool { return !holds(got) })
}

func (all rules) match(got *Reply) bool {
	return slices.ContainsFunc(all, func(r rule) bool { return r.matches(got) })
}

// accept is match for the ok rules: only one that names an error status overrules it.
func (all rules) accept(got *Reply) bool {
	return slices.ContainsFunc(all, func(r rule) bool { return (got.Err == nil || r.status != anyStatus) && r.matches(got) })
}

// unreadable says why a rule that did not match might have, had the reply been legible.
func (all rules) unreadable(got *Reply) error {
	for _, r := range all {
		switch {
		case len(r.clauses) == 0 || r.status != anyStatus && r.status != got.Status:
		case r.readsJSON && got.garbled:
			return errNotJSON
		// UTF-16 with no mark at its start passes for UTF-8, but for its zero bytes.
		case (got.garbled || r.beyondASCII) && (!utf8.ValidString(got.Body) || strings.ContainsRune(got.Body, 0)):
			return errNotUTF8
		}
	}
	return nil
}
