package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

type teamOptions struct {
	Table string        `yaml:"table"`
	Batch int           `yaml:"batch"`
	Wait  time.Duration `yaml:"wait"`
}

func (o teamOptions) Validate() error {
	if o.Batch > 100 {
		return errors.New("batch must be at most 100")
	}
	return nil
}

// teamDriver stores the options that its constructor is given.
func teamDriver(got *teamOptions) Driver[teamOptions] {
	return Driver[teamOptions]{Name: "team", Schemes: []string{"team"}, New: func(_ fabric.Target, options teamOptions) (fabric.Driver, error) {
		*got = options
		return nil, nil
	}}
}

func invoke(drivers *driverSet, args ...string) (string, error) {
	var printed strings.Builder
	root := newRootCommand(drivers)
	root.SetArgs(args)
	root.SetOut(&printed)
	err := root.Execute()
	return printed.String(), err
}

func writeTeamScenario(t *testing.T, options string) string {
	path := filepath.Join(t.TempDir(), "team.yaml")
	if err := os.WriteFile(path, []byte("target:\n  url: team://127.0.0.1\n  options:\n    table: jobs\n    "+options+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFurtherDriverIsChosenByItsSchemeAndGetsItsOptions(t *testing.T) {
	var got teamOptions
	drivers := driversWith(t, teamDriver(&got))
	s, err := scenario.Load(writeTeamScenario(t, "wait: 250ms"), nil, drivers.all)
	if err == nil {
		_, err = s.Target.NewDriver(drivers.all, nil)
	}
	if want := (teamOptions{Table: "jobs", Wait: 250 * time.Millisecond}); err != nil || got != want {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}

func TestAMistakeInAFurtherDriversOptionsNamesItsLine(t *testing.T) {
	drivers := driversWith(t, teamDriver(nil))
	for option, want := range map[string]string{"bacth: 3": `"batch"`, "batch: many": "many", "batch: 101": "at most 100"} {
		_, err := invoke(drivers, "run", writeTeamScenario(t, option))
		if _, usage := errors.AsType[usageError](err); !usage || !strings.Contains(err.Error(), "team.yaml:5") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", option, err)
		}
	}
}

func TestInitWritesEachDriversStarter(t *testing.T) {
	team := teamDriver(nil)
	if _, err := invoke(driversWith(t, team), "init", "team", "-"); err == nil || !strings.Contains(err.Error(), "no scenario to start from") {
		t.Errorf("with no starter: %v", err)
	}
	team.Starter = "target: team://127.0.0.1\n"
	drivers := driversWith(t, team)
	for _, driver := range drivers.all {
		if printed, err := invoke(drivers, "init", driver.Name, "-"); err != nil || !strings.Contains(printed, "target:") {
			t.Errorf("%s: %q, %v", driver.Name, printed, err)
		}
	}
}

func TestADriverThatCouldNotBeUsedIsRefused(t *testing.T) {
	build := teamDriver(nil).New
	for want, driver := range map[string]AnyDriver{
		"lower-case letter":          Driver[teamOptions]{Name: "Team", New: build},
		"another driver has":         Driver[teamOptions]{Name: "redis", New: build},
		"no New":                     Driver[teamOptions]{Name: "team"},
		"without ://":                Driver[teamOptions]{Name: "team", New: build, Schemes: []string{"team://"}},
		"selects the driver mcp":     Driver[teamOptions]{Name: "team", New: build, Schemes: []string{"https"}},
		"must be a struct, not bool": Driver[bool]{Name: "team", New: func(fabric.Target, bool) (fabric.Driver, error) { return nil, nil }},
	} {
		if _, err := newDriverSet(driver); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
