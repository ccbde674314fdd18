package secrets

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Prefix starts the name of each reference that stands for a secret which the user typed.
const Prefix = "LEASESOAK_"

// Reference matches ${NAME}, and its escaped form $${NAME}. Any other dollar
// sign is plain text, so SQL keeps its $1 and its $$ quoting.
var Reference = regexp.MustCompile(`\$?\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)

// References returns the names that text refers to, in order of name.
func References(text string) []string {
	var names []string
	for _, match := range Reference.FindAllStringSubmatch(text, -1) {
		if !strings.HasPrefix(match[0], "$$") {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Environment gives references their values. Its own entries come first, and then
// the variables of this process, so an empty one is just the process's environment.
type Environment map[string]string

func (e Environment) lookUp(name string) (string, bool) {
	if value, set := e[name]; set {
		return value, true
	}
	return os.LookupEnv(name)
}

// Check names every reference in text that is not set.
func (e Environment) Check(text string) error {
	unset := slices.DeleteFunc(References(text), func(name string) bool {
		_, set := e.lookUp(name)
		return set
	})
	if len(unset) == 0 {
		return nil
	}
	hint := ""
	if slices.ContainsFunc(unset, func(name string) bool { return strings.HasPrefix(name, Prefix) }) {
		hint = " (a secret given to the run is never stored)"
	}
	return fmt.Errorf("the scenario needs %s in the environment%s: set it", strings.Join(unset, ", "), hint)
}

// Expand replaces each ${NAME} by its value, and $${NAME} by ${NAME}.
func (e Environment) Expand(text string) (string, error) {
	if err := e.Check(text); err != nil {
		return "", err
	}
	return Reference.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		value, _ := e.lookUp(match[2 : len(match)-1])
		return value
	}), nil
}

// Expand is [Environment.Expand] in the environment of this process.
func Expand(text string) (string, error) { return Environment{}.Expand(text) }

// ExpandAll expands each text in the environment of this process.
func ExpandAll(texts []string) ([]string, error) {
	expanded := slices.Clone(texts)
	for i, text := range texts {
		var err error
		if expanded[i], err = Expand(text); err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// Redactor returns a function that puts ${NAME} back wherever a text holds the value
// of one of the references in written. The function is safe for concurrent use.
func (e Environment) Redactor(written string) func(string) string {
	standIns := map[string]string{}
	for _, name := range References(written) {
		value, _ := e.lookUp(name)
		for _, secret := range partsOf(value) {
			standIns[secret] = "${" + name + "}"
		}
	}
	return Replacer(standIns).Replace
}

var authScheme = regexp.MustCompile(`(?i)^(bearer|basic|token) +`)

// partsOf returns a value, and the secrets within it that a library may quote alone.
func partsOf(value string) []string {
	parts := []string{value, strings.TrimSpace(value), strings.TrimSpace(authScheme.ReplaceAllString(value, ""))}
	ReplaceInURLs(value, func(_, secret string) string {
		parts = append(parts, secret)
		return secret
	})
	return parts
}
