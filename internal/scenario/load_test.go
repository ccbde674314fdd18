package scenario

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/configs"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

type tableOptions struct {
	Pool     int           `yaml:"pool"`
	Pause    time.Duration `yaml:"pause"`
	Claim    string        `yaml:"claim"`
	Password string        `yaml:"password"`
	Steps    steps         `yaml:"steps"`
	Reaper   *struct {
		Shared `yaml:",inline"`
	} `yaml:"reaper"`
}

type Shared struct {
	Every time.Duration `yaml:"every"`
}

type steps []string

func (s *steps) UnmarshalYAML(decode func(any) error) error {
	var line string
	if decode(&line) == nil {
		*s = strings.Fields(line)
		return nil
	}
	return decode((*[]string)(s))
}

func (o tableOptions) Validate() error {
	if o.Pool < 0 {
		return errors.New("pool cannot be negative" + o.Password)
	}
	return nil
}

// built is a driver that only remembers its options.
type built[O any] struct {
	fabric.Driver
	options O
}

func build[O any](_ fabric.Target, options O) (fabric.Driver, error) {
	return built[O]{options: options}, nil
}

var testDrivers = []Driver{
	NewDriver("mcp", build[struct{}], "http", "https"),
	NewDriver("table", build[tableOptions], "postgres", "postgresql"),
	NewDriver("stream", build[struct{}], "nats"),
	NewDriver("cli", build[struct{}]),
}

func sets(assignments ...string) []Override {
	var overrides []Override
	for _, assignment := range assignments {
		key, value, _ := strings.Cut(assignment, "=")
		overrides = append(overrides, Override{Key: key, Value: value})
	}
	return overrides
}

// parse also checks that the result survives being stored.
func parse(t *testing.T, text string, assignments ...string) *Scenario {
	t.Helper()
	s, err := Parse("s.yaml", []byte(text), sets(assignments...), testDrivers)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	checkRoundTrip(t, s)
	return s
}

func checkRoundTrip(t interface{ Fatalf(string, ...any) }, s *Scenario) {
	again, err := Parse("stored", s.YAML(), nil, testDrivers)
	stored := s.Clone()
	stored.typed = nil
	if err == nil {
		// Its lines are those of another file.
		again.places = stored.places
	}
	if err != nil || !reflect.DeepEqual(again, stored) {
		t.Fatalf("read back as %+v, %v\nfrom %+v\n%s", again, err, s, s.YAML())
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func fixture(t testing.TB) string {
	data, err := os.ReadFile("testdata/format1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestFormat1(t *testing.T) {
	s := parse(t, fixture(t))
	equal(t, s.Capacity.Vary, "rate")
	equal(t, s, &Scenario{
		Format: 1, Name: "everything", Seed: 1<<64 - 1,
		Target: Target{
			Driver:        "table",
			URL:           List{"postgres://soak:${DB_PASSWORD}@127.0.0.1:5432/jobs", "postgres://soak:${DB_PASSWORD}@127.0.0.1:5433/jobs"},
			Headers:       map[string]string{"X-Team": "platform"},
			TLS:           TLS{CA: "/certs/ca.pem", Cert: "/certs/client.pem", Key: "/certs/client.key", ServerName: "db.example"},
			Credentials:   Credentials{Command: Command{"mint", "--for", "{agent}"}, Header: "X-Agent", Prefix: "key "},
			ReplicaHeader: "X-Replica",
			Guarantees:    map[string]string{"late_holder": "accepted", "admission": "true", "expiry_slack": "500ms"},
			Options:       "pool: 8\npause: 5ms\nclaim: |\n  UPDATE jobs SET holder = $1\n  RETURNING id\n",
			Start:         []Process{{Name: "db", Setup: Command{"initdb", "{dir}"}, Command: Command{"postgres", "-D", "{dir}"}, Env: map[string]string{"TZ": "UTC"}, Ready: "127.0.0.1:5432"}},
		},
		Agents: 1200, Cohorts: 4, Workers: 2, Lease: Duration(5 * time.Second), Duration: Span{Fixed: 2 * time.Hour}, Rate: 250,
		Work: Span{Leases: 0.25}, Heartbeat: Span{Fixed: time.Second}, Poll: Span{Fixed: 100 * time.Millisecond}, Payload: 4000,
		Mix: Mix{Finish: 8, FinishLate: 7, Release: 6, Abandon: 5, Disconnect: 4, Zombie: 3, Reclaim: 2, Audit: 0.5},
		Phases: []Phase{
			{Name: "warm", Duration: Span{Fixed: 10 * time.Minute}, Agents: 100, Rate: 20, Ramp: true},
			{Name: "flood", Duration: Span{Leases: 12}, Rate: MaxRate},
		},
		Races: Races{Rate: 3, Rivals: 6, Stampede: 1, Ambush: 2, ReleaseClaim: 3, InvalidateComplete: 4, AdmitClaim: 5},
		Faults: []Fault{
			{Kind: faults.Delay, At: Span{Fixed: time.Minute}, Every: Span{Fixed: 5 * time.Minute}, For: Span{Leases: 2}, Share: 0.25, Delay: Span{Fixed: 50 * time.Millisecond}},
			{Kind: faults.Kill, At: Span{Fixed: 30 * time.Minute}, Share: 1, Process: "db"},
			{Kind: faults.Command, At: Span{Fixed: time.Hour}, For: Span{Leases: 1}, Share: 1, Inject: Command{"failover", "to standby"}, Heal: Command{"failback"}, Restarts: true},
		},
		Timeout: Duration(3 * time.Second), MaxOutage: Duration(time.Minute),
		Thresholds: []Threshold{{Rule: "claim_next.p99 < 50ms"}, {Rule: "error_rate < 1%", Window: Span{Fixed: time.Minute}, Stop: true}},
		FailFast:   true, OnViolation: Command{"snapshot", "now"},
		Settle:     Settle{Deadline: Span{Leases: 20}, Commands: []Command{{"backup"}, {"restore", "latest"}}, Restart: true},
		MaxHistory: 2 << 30, Capacity: s.Capacity,
	})
}

func TestDefaults(t *testing.T) {
	s := parse(t, "")
	equal(t, []any{s.Name, s.Agents, s.Workers, s.Rate, s.Payload, s.MaxHistory, s.Target.Driver, s.Races},
		[]any{"s", 200, 1, Rate(0), Size(64), Size(10e9), "mcp", Races{}})
	equal(t, []time.Duration{s.Duration.Of(time.Duration(s.Lease)), time.Duration(s.Timeout), time.Duration(s.MaxOutage)},
		[]time.Duration{20 * time.Second, 5 * time.Second, 10 * time.Second})
	for field, weight := range reflect.ValueOf(s.Mix).Fields() {
		if weight.Float() == 0 {
			t.Errorf("the default mix lacks %s", field.Name)
		}
	}
	equal(t, parse(t, "faults: [{kind: Random}]").Faults,
		[]Fault{{Kind: faults.Random, For: Span{Leases: 1}, Share: 1, Delay: Span{Fixed: 200 * time.Millisecond}}})
	equal(t, parse(t, "target: {reference: {flaws: [a, b=0.1], service_time: 1ms, concurrency: 2}}").Target.Reference,
		Reference{Flaws: List{"a", "b=0.1"}, ServiceTime: Duration(time.Millisecond), Concurrency: 2})
}

func TestPhasesGiveTheDurationAndAgents(t *testing.T) {
	const phases = "phases: [{duration: 1m, agents: 10}, {duration: 3 leases, agents: 500}]"
	s := parse(t, phases)
	equal(t, []any{s.Duration, s.Agents, s.Phases[1].Name}, []any{Span{Fixed: time.Minute, Leases: 3}, 500, "phase 2"})
	equal(t, parse(t, phases, "duration=5s").Duration, Span{Fixed: 5 * time.Second})
	equal(t, parse(t, "phases: [{duration: 1m, agents: 10}, {duration: 1m}]").Agents, 200)
}

func TestABlockReplacesWeightsAndAnOverrideChangesOne(t *testing.T) {
	withoutZombies := defaultScenario().Mix
	withoutZombies.Zombie = 0
	equal(t, parse(t, "", "mix.zombie=0").Mix, withoutZombies)
	equal(t, parse(t, "mix: {zombie: 2}").Mix, Mix{Zombie: 2})
	equal(t, parse(t, "mix: {zombie: 2}", "mix.zombie=3").Mix, Mix{Zombie: 3})
	equal(t, parse(t, "mix: {zombie: 2}", "mix.audit=1").Mix, Mix{Zombie: 2, Audit: 1})
	equal(t, parse(t, "mix: {zombie: 2}", "mix={finish: 1}").Mix, Mix{Finish: 1})
	equal(t, parse(t, "mix: {zombie: 2}", "mix=null").Mix, defaultScenario().Mix)
	equal(t, parse(t, "races: {rate: 5}").Races, Races{Rate: 5, Rivals: 4, Stampede: 1, Ambush: 1, ReleaseClaim: 1, InvalidateComplete: 1, AdmitClaim: 1})
	equal(t, parse(t, "races: {rate: 5}", "races.ambush=0").Races, Races{Rate: 5, Rivals: 4, Stampede: 1, Ambush: 0, ReleaseClaim: 1, InvalidateComplete: 1, AdmitClaim: 1})
	equal(t, parse(t, "races: {ambush: 2}").Races, Races{Rate: 1, Rivals: 4, Ambush: 2})
	equal(t, parse(t, "races: {rate: 5, ambush: 2}", "races.rate=0").Races, Races{Rivals: 4, Ambush: 2})
	equal(t, parse(t, "", "races.rate=null").Races, Races{})
}

func TestOverrides(t *testing.T) {
	s := parse(t, "Agents: 5\nlease: 9s\ntarget: http://a/mcp\nfaults: {kind: reset}\nthresholds: [rate > 1, rate > 2]",
		"agents=7", "lease=null", "target.headers.X-Team=a b", "faults.0.at=2", "faults.1.kind=delay", "thresholds.0=null", "thresholds.0.window=5s")
	equal(t, []any{s.Agents, s.Lease, s.Target.URL, s.Target.Headers, s.Faults[0].At, s.Faults[1].Kind, s.Thresholds},
		[]any{7, Duration(2 * time.Second), List{"http://a/mcp"}, map[string]string{"X-Team": "a b"}, Span{Fixed: 2 * time.Second}, faults.Delay,
			[]Threshold{{Rule: "rate > 2", Window: Span{Fixed: 5 * time.Second}}}})
	equal(t, parse(t, "target: {url: 'postgres://h', options: {pool: 1, pause: 2}}", "target.options.pool=null").Target.Options, "pause: 2\n")
	s = parse(t, "phases: [&p {duration: 1}, *p]", "phases.0.duration=5")
	equal(t, s.Duration, Span{Fixed: 6 * time.Second})
}

func TestDriverFollowsFromTheTarget(t *testing.T) {
	t.Setenv("WHOLE_URL", "nats://h")
	for target, want := range map[string]struct {
		driver, shown       string
		reference, commands bool
	}{
		"{}":                                 {"mcp", "the reference server", true, false},
		"HTTPS://h/mcp":                      {"mcp", "https://h/mcp", false, false},
		"postgresql:///db":                   {"table", "postgresql:///db", false, false},
		"nats://a:4222, nats://b:4222":       {"stream", "nats://a:4222 and 1 more", false, false},
		"${WHOLE_URL}":                       {"stream", "${WHOLE_URL}", false, false},
		"{command: /bin/serve --stdio}":      {"mcp", "the command serve", false, true},
		"{driver: CLI}":                      {"cli", "the cli driver's target", false, true},
		"{driver: cli, url: 'http://h'}":     {"cli", "http://h", false, false},
		"{driver: table, url: '${NOT_SET}'}": {"table", "${NOT_SET}", false, false},
		"{credentials: {command: mint}}":     {"mcp", "the reference server", true, true},
	} {
		s := parse(t, "target: "+target)
		equal(t, []any{s.Target.Driver, s.Target.String(), s.Target.IsReference(), s.RunsCommands()},
			[]any{want.driver, want.shown, want.reference, want.commands})
	}
}

func TestOptionsReachTheDriverExpanded(t *testing.T) {
	t.Setenv("TABLE", "jobs: 'x'\n#")
	s := parse(t, "target:\n  url: postgres://h\n  options:\n    Pool: '4'\n    pause: 2\n    steps: a b\n    reaper: {every: 1d}\n    claim: DO $$ ${TABLE} $1 $$")
	driver, err := testDrivers[1].Build(fabric.Target{}, s.Target.Options)
	if err != nil {
		t.Fatal(err)
	}
	got := driver.(built[tableOptions]).options
	equal(t, []any{got.Pool, got.Pause, got.Steps, got.Reaper.Every, got.Claim}, []any{4, 2 * time.Second, steps{"a", "b"}, day, "DO $$ jobs: 'x'\n# $1 $$"})
}

func TestBuiltInScenarios(t *testing.T) {
	for _, name := range slices.DeleteFunc(configs.Names(), func(name string) bool { return name == LibraryDriver }) {
		for _, overrides := range [][]Override{nil, sets("lease=30s", "target.url=nats://h", "target.reference=null")} {
			s, err := Load(name, overrides, testDrivers)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, s.Name, name)
			checkRoundTrip(t, s)
		}
	}
}

func TestPathsAreResolved(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	text := "target:\n  command: bin/serve ../x.py a/b {dir}/c\n  tls: {ca: ca.pem, cert: ~/c.pem, key: '${KEY}'}\non_violation: [sh, -c, ./a && ./b]"
	if err := errors.Join(os.Mkdir("in", 0o755), os.WriteFile("in/s.yaml", []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	s, err := Load("in/s.yaml", sets("target.credentials.file=secrets"), testDrivers)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, s.Target.Command, Command{filepath.Join(dir, "in/bin/serve"), filepath.Join(dir, "x.py"), "a/b", "{dir}/c"})
	equal(t, s.Target.TLS, TLS{CA: filepath.Join(dir, "in/ca.pem"), Cert: "${HOME}/c.pem", Key: "${KEY}"})
	equal(t, s.Target.Credentials.File, filepath.Join(dir, "secrets"))
	equal(t, s.OnViolation, Command{"sh", "-c", "./a && ./b"})
}

func TestCloneSharesNothing(t *testing.T) {
	s := parse(t, fixture(t))
	clone := s.Clone()
	equal(t, clone, s)
	clone.Target.URL[0], clone.Target.Headers["X-Team"], clone.Target.Start[0].Env["TZ"] = "", "", ""
	clone.Settle.Commands[1][0], clone.Faults[2].Inject[0], clone.Phases[0].Name = "", "", ""
	equal(t, s, parse(t, fixture(t)))
}
