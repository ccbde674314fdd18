package testserver

import (
	"testing"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/scenario/starter"
)

// StarterOptions returns the options of the scenario that init writes for a driver.
func StarterOptions[Options any](t testing.TB, driver string) Options {
	t.Helper()
	text, err := starter.For(driver)
	must(t, err)
	return OptionsOf[Options](t, driver, text)
}

// OptionsOf returns a scenario's target.options, read as a run reads them.
func OptionsOf[Options any](t testing.TB, driver string, text []byte) (options Options) {
	t.Helper()
	kind := scenario.NewDriver(driver, func(_ fabric.Target, given Options) (fabric.Driver, error) {
		options = given
		return nil, nil
	})
	s, err := scenario.Parse(driver, text, nil, []scenario.Driver{kind})
	must(t, err)
	_, err = kind.Build(fabric.Target{}, s.Target.Options)
	must(t, err)
	return options
}
