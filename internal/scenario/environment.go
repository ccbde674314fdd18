package scenario

import (
	"os"
	"reflect"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

// ExportSecrets puts the secrets that were typed into the scenario in the environment
// of this process. A command calls it before it starts a run: from then on the scenario
// travels as YAML, whose references this process and its children must be able to expand.
func (s *Scenario) ExportSecrets() error {
	for name, secret := range s.typed {
		if err := os.Setenv(name, secret); err != nil {
			return err
		}
	}
	return nil
}

// CheckEnvironment names every reference that is not set in this process.
func (s *Scenario) CheckEnvironment() error { return secrets.Environment{}.Check(string(s.YAML())) }

// Redactor returns a function that puts ${NAME} back wherever a text holds the
// value of one of the scenario's references. It is safe for concurrent use.
func (s *Scenario) Redactor() func(string) string { return s.typed.Redactor(string(s.YAML())) }

// CheckEnvironment names every reference that dialling needs and that is not set in this process.
func (t Target) CheckEnvironment() error { return secrets.Environment{}.Check(t.dialText()) }

// dialText is the part of the target that a worker uses, as YAML.
func (t Target) dialText() string {
	t.Start, t.Leader = nil, nil
	return string(render(encode(reflect.ValueOf(t))))
}
