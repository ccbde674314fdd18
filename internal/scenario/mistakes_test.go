package scenario

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, place, cause string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %.300v\nwant %s…%s", err, place, cause)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	const table = "target:\n  url: postgres://h\n  options:\n    claim: x\n"
	const pair = "target:\n  url: http://h\n  start: [{command: a, ready: 'h:1'}, {command: b, ready: 'h:2'}]\nfaults:\n"
	for _, c := range []struct {
		text  string
		line  int
		cause string
	}{
		{"lease: 1s\nagnets: 3", 2, `unknown key "agnets": did you mean "agents"?`},
		{"mix:\n  finish: 1\n  zombi: 1", 3, `did you mean "zombie"?`},
		{"settle:\n  frobnicate: 1", 2, "use one of deadline, quick, commands, restart"},
		{"agents: 1\nlease: 1\nagents: 2", 3, "already set on line 1"},
		{"max_outage: 1\nMax-Outage: 2", 2, "already set on line 1"},
		{"novelty: 1\nformat: 2", 2, "newer than this leasesoak"},
		{"format: 0", 1, "write 1"},
		{"- agents: 1", 1, "expected keys with values"},
		{"agents: 1\n---\nagents: 2", 3, "second YAML document"},
		{"name: a\nmix:\n\tfinish: 1\nlease: 1", 3, "not tabs"},
		{"name: a\nmix:\n    finish: 1\n    audit: 1\n  zombie: 1\nlease: 1", 5, "indentation"},
		{"lease: 1\nname: caf\xe9 x\nagents: 2", 2, "UTF-8"},
		{"```yaml\nagents: 2\n```", 1, "Markdown fence"},
		{"lease: 1\nname:\u00a0a\nagents: 2", 2, "no-break space"},
		{"races:\n\u00a0\u00a0rate: 2", 2, `"\u00a0\u00a0rate"`},
		{"lease: 1\nname: *a\nagents: 2", 2, "no anchor"},
		{"lease: 1\nname: !x y", 2, "tags are not supported"},
		{"name: a\nagents:", 2, "has no value"},
		{"target:\n  url:", 2, "has no value"},
		{"target:\n  url: ''", 2, "expected a URL"},
		{"agents: many", 1, "not a whole number"},
		{"agents: 1,000", 1, "not a whole number"},
		{"agents: 1.000", 1, "not a whole number"},
		{"agents: 2.5", 1, "not a whole number"},
		{"agents: ${N}", 1, "works in texts only"},
		{"agents: [1]", 1, "a single value"},
		{"agents: 0", 1, "limits of 1 to"},
		{"agents: 10000001", 1, "limits of 1 to 10000000"},
		{"agents: 2000000", 1, "set cohorts to 2 or more"},
		{"agents: 9999\ncohorts: 2000", 2, "limits of 1 to 1999"},
		{"agents: 9999\nworkers: 2000", 2, "limits of 1 to 1999"},
		{"phases:\n- duration: 1s\n  name: " + strings.Repeat("x", 1001), 3, "past the limit of 1000"},
		{"name: a\ncohorts: 201", 2, "cannot fill 201 cohorts"},
		{"seed: -1", 1, "from 0 to"},
		{"lease: 2 leases", 1, "not a length of time"},
		{"lease: 1ms", 1, "under the limit"},
		{"lease: 1d\nwork: 9999 leases", 2, "past the limit"},
		{"duration: 0", 1, "more than 0"},
		{"duration: -5s", 1, "not a length of time"},
		{"rate: -1", 1, "not a rate"},
		{"rate: .nan", 1, "not a rate"},
		{"payload: 2MB", 1, "past the limit of 1MiB"},
		{"max_history: 1,5GB", 1, "not a size"},
		{"fail_fast: maybe", 1, "neither true nor false"},
		{"lease: 1s\nheartbeat: 1s", 2, "not under the lease"},
		{"name: a\nmix: {finish: 0}", 2, "every weight is 0"},
		{"mix:\n  finish: 1\n  audit: -1", 3, "a weight is from 0"},
		{"mix:\n  finish: 1\n  delay: 10", 3, "did you mean 10%?"},
		{"mix:\n  finish: 1\n  batch: yes", 3, "neither auto nor a number"},
		{"mix:\n  finish: 1\n  fail: -1", 3, "neither auto nor a number"},
		{"mix:\n  finish: 1\n  fail: 1e10", 3, "a weight is from 0"},
		{"name: a\nmix: {finish: 1, delay: 60%, group: 60%}", 2, "more than 100%"},
		{"name: a\nmix: {delay: 10%}", 2, "every weight is 0"},
		{"target:\n  guarantees:\n    attempts: 10001", 3, "from 1 to 10000"},
		{"races: {rate: 1, ambush: 0}", 1, "every weight is 0"},
		{"agents: 5\nraces: {rivals: 6}", 2, "more than the 5 agents"},
		{"phases:\n  - duration: 1\n  - name: b", 3, "needs a duration"},
		{"agents: 5\nphases:\n  - {duration: 1, agents: 6}", 3, "the scenario's 5 agents"},
		{"faults:\n  - kind: partiton", 2, `did you mean "partition"?`},
		{"faults:\n  - at: 1", 2, "needs a kind"},
		{"faults:\n  - kind: command", 2, "needs inject"},
		{"faults:\n  - {kind: reset, heal: x}", 2, "belong to kind command"},
		{"faults:\n  - {kind: reset, share: 50}", 2, "at most 1"},
		{"faults:\n  - {kind: reset, delay: 5}", 2, "belongs to kind delay"},
		{"faults:\n  - {kind: pause, for: 0}", 2, "more than 0"},
		{"faults:\n  - {kind: kill, process: db}", 2, `which are ["reference"]`},
		{"faults:\n  - {kind: reset, at: 17s}", 2, "needs 21s or more"},
		{"faults:\n  - {kind: reset, every: 1m}", 2, "never begin"},
		{"faults:\n  - {kind: reset, every: 1s}", 2, "never heal"},
		{"faults:\n  - kind: isolate", 2, "list two or more"},
		{"faults:\n  - {kind: kill, direction: in}", 2, "belongs to kind isolate"},
		{"faults:\n  - {kind: clock, by: 1s}", 2, "is a Go program"},
		{"faults:\n  - {kind: kill, by: -1s}", 2, "belong to kind clock"},
		{"faults:\n  - kind: long_transaction", 2, "needs one of the drivers postgres, mysql"},
		{pair + "  - kind: clock", 5, "needs by"},
		{pair + "  - kind: clock\n    by: --2s", 6, "such as 5s, -2m"},
		{pair + "  - kind: isolate\n    direction: up", 6, "both, in, out"},
		{pair + "  - kind: isolate\n    process: leader", 6, "needs target.leader"},
		{pair + "  - {kind: kill, process: process1, leader: x}", 5, "names another"},
		{"target: http://h\nfaults:\n  - kind: kill", 3, "add target.start"},
		{"target: {command: x}\nfaults:\n  - kind: random", 3, "has no URL"},
		{"target: http://h\nsettle:\n  restart: true", 3, "nothing is started"},
		{"thresholds:\n  - rate > 1\n  - clam.p99 < 1s", 3, "claim.p99"},
		{"on_violation: echo 'a", 1, "quote closed"},
		{"on_violation: ['']", 1, "names no program"},
		{"target: localhost:8080", 1, "with its scheme"},
		{"target: postgress://h", 1, `did you mean "postgres"?`},
		{"target: ${NOT_SET}", 1, "NOT_SET"},
		{"target: {url: ['nats://a', 'http://b']}", 1, "is for driver mcp"},
		{"target:\n  driver: table\n  url: nats://h", 3, "is for driver stream"},
		{"target:\n  driver: tabel", 2, `did you mean "table"?`},
		{"target:\n  driver: table", 2, "needs target.url"},
		{"target:\n  url: http://h\n  command: x", 3, "not both"},
		{"target:\n  url: http://h\n  start: [{command: db, ready: 'h:1'}]\n  reference: {concurrency: 4}", 4, "the target is another"},
		{"target:\n  url: http://h\n  reference: {flaws: x}", 3, "the target is another"},
		{"target:\n  start: {command: x, ready: 'h:1'}", 2, "needs target.url"},
		{"target:\n  url: http://h\n  start:\n    - command: x", 4, "host:port"},
		{"target:\n  tls: {cert: c}", 2, "go together"},
		{"target:\n  credentials: {file: f, command: c}", 2, "not both"},
		{"target:\n  headers:\n    A: 1\n    a: 2", 4, "set twice"},
		{"target:\n  headers:\n    A: \"x\\r\\nB: y\"", 3, "one line"},
		{"target:\n  guarantees:\n    reads: stale\n    stale_holders: refused", 4, `did you mean "stale_holder"?`},
		{"target:\n  guarantees:\n    renewal: never", 3, "extend"},
		{table + "    pol: 1", 5, `did you mean "pool"?`},
		{table + "    pause: soon", 5, "not a length of time"},
		{table + "    pool: -1", 5, "cannot be negative"},
		{table + "    steps: [[a]]", 5, "a single value"},
	} {
		_, err := Parse("s.yaml", []byte(c.text), nil, testDrivers)
		wantError(t, err, fmt.Sprintf("s.yaml:%d: ", c.line), c.cause)
	}
}

func TestMistakesNameTheirFlag(t *testing.T) {
	const text = "heartbeat: 1s\nfaults: [{kind: kill}]"
	for _, c := range []struct {
		override     Override
		place, cause string
	}{
		{Override{"agents", "x", "--agents"}, `--agents: "x"`, "whole number"},
		{Override{"lease", "1s", "--lease"}, "--lease: heartbeat: ", "not under the lease"},
		{Override{"target.url", "http://h", "--target"}, "--target: faults.0.kind: ", "add target.start"},
		{Override{Key: "mix.zombi", Value: "0"}, "--set mix.zombi: ", `"zombie"`},
		{Override{Key: "agents", Value: ""}, "--set agents: ", "no value"},
		{Override{Key: "agents", Value: "[1"}, "--set agents: ", "not valid YAML"},
		{Override{Key: "heartbeat.x", Value: "1"}, "--set heartbeat.x: ", "a single value"},
		{Override{Key: "faults.5.at", Value: "1"}, "--set faults.5.at: ", "use 0 to 1"},
		{Override{Key: "mix..a", Value: "1"}, "--set mix..a: ", "expected a key"},
	} {
		_, err := Parse("s.yaml", []byte(text), []Override{c.override}, testDrivers)
		wantError(t, err, c.place, c.cause)
	}
}

func TestLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for text, cause := range map[string]string{
		strings.Repeat("#", maxFileSize+1):                        "limit of 1MiB",
		"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40): "32 levels",
		"a: " + strings.Repeat("[", 100_000):                      "32 levels",
		"a: &a [*a]":                                              "32 levels",
		laughs:                                                    "what aliases repeat",
		"a: &a " + strings.Repeat("x", 400_000) + "\nb: [*a, *a]":   "what aliases repeat",
		"faults: [" + strings.Repeat("{kind: reset},", 15000) + "]": "defaults filled in",
	} {
		_, err := Parse("s.yaml", []byte(text), nil, testDrivers)
		wantError(t, err, "s.yaml", cause)
	}
}

func TestLoadExplainsWhatItCannotRead(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("empty.yaml", []byte("# agents: 5\n"), 0o644), os.WriteFile("s.yaml", []byte("lease: 1\nseed: 4"), 0o644)); err != nil {
		t.Fatal(err)
	}
	for name, cause := range map[string]string{
		"smok": `the built-in "smoke"`, "nothing.yaml": "smoke, soak", "empty.yaml": "is empty", ".": "directory", "http://h": "--target",
	} {
		_, err := Load(name, nil, testDrivers)
		wantError(t, err, "", cause)
	}
	_, err := Load("s.yaml", nil, testDrivers, func(*Scenario) *KeyError { return &KeyError{Key: "seed", Err: errors.New("unlucky")} })
	wantError(t, err, "s.yaml:2: seed: ", "unlucky")
}
