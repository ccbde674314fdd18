package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/spelling"
)

// scenarioFlags are the flags that override a scenario.
type scenarioFlags struct {
	command            *cobra.Command
	drivers            *driverSet
	targets            []string
	stdio              string
	flaws, assignments []string
	// own are what a command's own flags set.
	own []scenario.Override
}

// plainFlags each set the key of their own name. A word in backquotes names the value in help.
var plainFlags = []struct{ name, usage string }{
	{"agents", "run `N` agents"},
	{"duration", "keep the load up for `D`: 90s, 2h, 7d or \"20 leases\""},
	{"lease", "ask for leases of length `D`"},
	{"rate", "create `N` tasks a second, or max"},
	{"seed", "derive every choice from `N`"},
	{"cohorts", "run the agents in `N` cohorts"},
}

// libraryFlags each set the library driver's option of their own name.
var libraryFlags = []struct{ name, usage string }{
	{"producer", "the target is a job library, whose jobs `CMD` enqueues"},
	{"consumer", "the target is a job library or a lock, whose worker `CMD` runs"},
	{"consumers", "run `N` such workers (default 3)"},
}

func (f *scenarioFlags) bind(command *cobra.Command, drivers *driverSet) {
	f.command, f.drivers = command, drivers
	flags := command.Flags()
	flags.StringArrayVar(&f.targets, "target", nil, "the target's `URL`: http(s):// for MCP, nats://, postgres://, mysql://, etcd://, redis://, amqp://, sqs:// or beanstalkd:// (repeatable)")
	flags.StringVar(&f.stdio, "stdio", "", "the target is the MCP server that `CMD` runs on stdio")
	for _, flag := range libraryFlags {
		flags.String(flag.name, "", flag.usage)
	}
	flags.StringArrayVar(&f.flaws, "flaw", nil, "give the reference server the flaw `NAME[=RATE]` (repeatable)")
	for _, flag := range plainFlags {
		flags.String(flag.name, "", flag.usage)
	}
	flags.StringArrayVar(&f.assignments, "set", nil, "set `KEY=VALUE` in the scenario, such as mix.zombie=0 (repeatable)")
	command.MarkFlagsMutuallyExclusive("target", "stdio")
	command.ValidArgsFunction = completeScenario
	offer(command, "flaw", reference.Flaws()...)
}

// hideLoadFlags is for a command that makes no load. It still takes them, so that a run's command line can be reused.
func (f *scenarioFlags) hideLoadFlags() {
	for _, flag := range plainFlags {
		f.command.Flags().Lookup(flag.name).Hidden = flag.name != "lease"
	}
}

// takeDuration returns --duration for a command that has a use of its own for it, which
// then does not override the scenario's.
func (f *scenarioFlags) takeDuration(usual time.Duration) (time.Duration, error) {
	flag := f.command.Flags().Lookup("duration")
	if !flag.Changed {
		return usual, nil
	}
	flag.Changed = false
	length, err := scenario.ParseDuration(flag.Value.String())
	if err == nil && length == 0 {
		err = errors.New("must be more than 0")
	}
	if err != nil {
		return 0, usageError{fmt.Errorf("--duration: %w", err)}
	}
	return length, nil
}

// load reads the scenario that args name, with the flags applied and every reference set.
func (f *scenarioFlags) load(args []string, defaultName string) (*scenario.Scenario, error) {
	name := defaultName
	if len(args) > 0 {
		name = args[0]
	} else if flags := f.command.Flags(); name != "capacity" && (flags.Changed("consumer") || flags.Changed("producer")) {
		name = scenario.LibraryDriver
	}
	overrides, err := f.overrides()
	if err != nil {
		return nil, usageError{err}
	}
	s, err := scenario.Load(name, overrides, f.drivers.all, checkReference, f.checkSteps)
	if err == nil {
		err = s.ExportSecrets()
	}
	if err == nil {
		err = s.CheckEnvironment()
	}
	if err != nil {
		return nil, usageError{err}
	}
	return s, nil
}

func (f *scenarioFlags) overrides() ([]scenario.Override, error) {
	var overrides []scenario.Override
	flags := f.command.Flags()
	add := func(flag, key, value string) {
		if flags.Changed(flag) {
			overrides = append(overrides, scenario.Override{Key: key, Value: value, Flag: "--" + flag})
		}
	}
	add("target", "target.url", literal(f.targets))
	add("target", "target.command", "null")
	add("target", "target.reference", "null")
	add("stdio", "target.command", literal(f.stdio))
	add("stdio", "target.url", "null")
	add("stdio", "target.reference", "null")
	for _, flag := range libraryFlags {
		add(flag.name, "target.driver", scenario.LibraryDriver)
		add(flag.name, "target.options."+flag.name, literal(flags.Lookup(flag.name).Value.String()))
	}
	add("flaw", "target.reference.flaws", literal(f.flaws))
	for _, flag := range plainFlags {
		add(flag.name, flag.name, literal(flags.Lookup(flag.name).Value.String()))
	}
	for _, assignment := range f.assignments {
		key, value, found := strings.Cut(assignment, "=")
		if !found {
			return nil, errors.New("--set: expected KEY=VALUE, such as mix.zombie=0")
		}
		overrides = append(overrides, scenario.Override{Key: key, Value: value})
	}
	return append(overrides, f.own...), nil
}

// literal writes a flag's text as JSON, which YAML reads as that very text.
func literal[T string | []string](value T) string {
	quoted, _ := json.Marshal(value)
	return string(quoted)
}

func (f *scenarioFlags) checkSteps(s *scenario.Scenario) *scenario.KeyError {
	switch name := f.command.Name(); {
	case name == "replay" && len(s.Steps) == 0:
		return &scenario.KeyError{Key: "steps", Err: errors.New("there are none to replay: give a hunt's repro.calls.yaml, or use `leasesoak run` for a scenario")}
	case name != "replay" && name != "probe" && len(s.Steps) > 0:
		return &scenario.KeyError{Key: "steps", Err: errors.New("they make this file a script, which is for `leasesoak replay`")}
	case s.Breaks == "":
		return nil
	}
	var names []string
	rules := check.New(history.Header{}).Report()
	for _, invariant := range rules.Invariants {
		names = append(names, invariant.Name)
	}
	for _, hazard := range rules.Hazards {
		names = append(names, hazard.Name)
	}
	var err error
	if s.Breaks, err = spelling.Choose("invariant or hazard", s.Breaks, names); err != nil {
		return &scenario.KeyError{Key: "breaks", Err: err}
	}
	return nil
}

func checkReference(s *scenario.Scenario) *scenario.KeyError {
	const key = "target.reference.flaws"
	if len(s.Target.Reference.Flaws) > 0 && !s.Target.IsReference() {
		return &scenario.KeyError{Key: key, Err: errors.New("only the reference server has flaws to switch on, and the target is another")}
	}
	for i, flaw := range s.Target.Reference.Flaws {
		// A run gives its reference server a data folder.
		if err := (reference.Options{Flaws: []string{flaw}, DataDir: "data"}).Validate(); err != nil {
			return &scenario.KeyError{Key: key + "." + strconv.Itoa(i), Err: err}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Target.Reference.Guarantees)) {
		if err := (reference.Options{Guarantees: []string{name + "=" + s.Target.Reference.Guarantees[name]}}).Validate(); err != nil {
			return &scenario.KeyError{Key: "target.reference.guarantees." + name, Err: err}
		}
	}
	return nil
}

// timeFlag is a length of time, typed as in a scenario.
type timeFlag time.Duration

func (f *timeFlag) String() string { return scenario.Duration(*f).String() }
func (*timeFlag) Type() string     { return "time" }

func (f *timeFlag) Set(text string) error {
	length, err := scenario.ParseDuration(text)
	*f = timeFlag(length)
	return err
}
