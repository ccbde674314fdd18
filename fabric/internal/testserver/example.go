package testserver

import (
	"testing"

	"github.com/goccy/go-yaml"
)

// OptionsOf returns the target.options of a scenario.
func OptionsOf[Options any](t testing.TB, scenario string) Options {
	t.Helper()
	var file struct {
		Target struct {
			Options Options `yaml:"options"`
		} `yaml:"target"`
	}
	must(t, yaml.Unmarshal([]byte(scenario), &file))
	return file.Target.Options
}
