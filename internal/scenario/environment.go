package scenario

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

// reference matches ${NAME}, and its escaped form $${NAME}. Any other dollar
// sign is plain text, so SQL keeps its $1 and its $$ quoting.
var reference = regexp.MustCompile(`\$?\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)

// Expand replaces each ${NAME} by its value in the environment, and $${NAME} by ${NAME}.
func Expand(text string) (string, error) {
	if err := checkReferences(text); err != nil {
		return "", err
	}
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		return os.Getenv(match[2 : len(match)-1])
	}), nil
}

// references returns the names that text refers to, in order of name.
func references(text string) []string {
	var names []string
	for _, match := range reference.FindAllStringSubmatch(text, -1) {
		if !strings.HasPrefix(match[0], "$$") {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func checkReferences(text string) error {
	unset := slices.DeleteFunc(references(text), func(name string) bool {
		_, set := os.LookupEnv(name)
		return set
	})
	if len(unset) == 0 {
		return nil
	}
	hint := ""
	if slices.ContainsFunc(unset, func(name string) bool { return strings.HasPrefix(name, secretPrefix) }) {
		hint = " (a secret given to the run is never stored)"
	}
	return fmt.Errorf("the scenario needs %s in the environment%s: set it", strings.Join(unset, ", "), hint)
}

// CheckEnvironment names every reference that is not set.
func (s *Scenario) CheckEnvironment() error { return checkReferences(string(s.YAML())) }

// CheckEnvironment names every reference that dialling needs and that is not set.
func (t Target) CheckEnvironment() error { return checkReferences(t.dialText()) }

// Redactor is [Scenario.Redactor] for the references that dialling needs.
func (t Target) Redactor() func(string) string { return redactor(t.dialText()) }

func (t Target) dialText() string {
	t.Start = nil
	return string(render(encode(reflect.ValueOf(t))))
}

// Redactor returns a function that puts ${NAME} back wherever a text holds the
// value of one of the scenario's references. It is safe for concurrent use.
func (s *Scenario) Redactor() func(string) string { return redactor(string(s.YAML())) }

func redactor(text string) func(string) string {
	standIns := map[string]string{}
	for _, name := range references(text) {
		for _, secret := range partsOf(os.Getenv(name)) {
			standIns[secret] = "${" + name + "}"
		}
	}
	return secrets.Replacer(standIns).Replace
}

// partsOf returns a value, and the secrets within it that a library may quote alone.
func partsOf(value string) []string {
	parts := []string{value, strings.TrimSpace(value), strings.TrimSpace(authScheme.ReplaceAllString(value, ""))}
	replaceURLSecrets(value, func(_, secret string) string {
		parts = append(parts, secret)
		return secret
	})
	return parts
}
