package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

var run = fabric.Run{ID: "r1", Lease: time.Second}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func python(t testing.TB, args ...string) fabric.Target {
	// The system's comes first: a version manager's wrapper is slow to start.
	path := testenv.Program(t, "apt-get install python3", "/usr/bin/python3", "python3")
	return fabric.Target{Command: append([]string{path, "-S"}, args...)}
}

func script(text string, args ...string) fabric.Target {
	return fabric.Target{Command: append([]string{"sh", "-c", text, "sh"}, args...)}
}

func exampleOptions(t testing.TB) Options {
	return testserver.StarterOptions[Options](t, "command")
}

func newDriver(t testing.TB, target fabric.Target, options Options) fabric.Driver {
	t.Helper()
	driver, err := New(target, options)
	must(t, err)
	t.Cleanup(func() { driver.Close() })
	return driver
}

func open(t testing.TB, target fabric.Target, options Options) fabric.Client {
	t.Helper()
	client, err := newDriver(t, target, options).Open(t.Context(), run, fabric.Profile{}, fabric.Agent{Name: "a0"})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func TestLifecycleOfFixedItems(t *testing.T) {
	t.Setenv("MYTOOL_DIR", t.TempDir())
	driver := newDriver(t, python(t, "testdata/mytool.py", "work"), exampleOptions(t))
	fabrictest.Lifecycle(t, driver, fabrictest.LifecycleOptions{Parallel: true})
}

func TestArgumentsAndEnvironment(t *testing.T) {
	seen := filepath.Join(t.TempDir(), "seen")
	target := script(`out=$1; shift; printf '[%s]' "$@" "$LEASESOAK_CREDENTIAL" "$LEASESOAK_REQUEST" >"$out"`, seen)
	target.Credential = func(_ context.Context, agent fabric.Agent) (string, error) { return "key-" + agent.Name, nil }
	releaser := open(t, target, exampleOptions(t)).(fabric.Releaser)
	_, err := releaser.Release(t.Context(), fabric.Lease{Task: fabric.Task{ID: "a b;$(c) *\n{token}"}, Token: "-x'"})
	must(t, err)
	if got, _ := os.ReadFile(seen); string(got) != "[release][a b;$(c) *\n{token}][--token=-x'][--json][key-a0][a0-1]" {
		t.Errorf("the program saw %q", got)
	}
	for _, id := range []string{"--all", "nul\x00"} {
		if _, err = releaser.Release(t.Context(), fabric.Lease{Task: fabric.Task{ID: id}}); !errors.Is(err, fabric.ErrFailed) {
			t.Errorf("id %q: %v", id, err)
		}
	}
}

func TestHowARunEndsDecidesItsOutcome(t *testing.T) {
	t.Setenv("COMMAND_TEST_SECRET", "hunter2")
	options := exampleOptions(t)
	options.Failed = []string{"75", "says locked"}
	for _, test := range []struct {
		script string
		want   fabric.Outcome
		words  string
	}{
		{`echo warning >&2; echo '{"lease": {"token": "t"}}'`, fabric.OK, ""},
		{`echo '{"refused": "held"}'`, fabric.Refused, `exit status 0: {"refused": "held"}`},
		{`exit 75`, fabric.Failed, "75"},
		{`echo database is locked >&2; exit 1`, fabric.Failed, "database is locked"},
		{`echo bad password hunter2 >&2; exit 1`, fabric.Unknown, "exit status 1: bad password ***"},
		{`echo '{"refused": "held"}'; kill -9 $$`, fabric.Unknown, "killed"},
		{`echo claimed`, fabric.Unknown, "not JSON"},
		{`echo '{}'`, fabric.Unknown, "no token at lease.token"},
		{`yes`, fabric.Unknown, "limit of 16 MiB"},
	} {
		_, err := open(t, script(test.script), options).(fabric.Claimer).Claim(t.Context(), fabric.Task{ID: "W-1"}, run.Lease)
		if fabric.OutcomeOf(err) != test.want || !strings.Contains(fmt.Sprint(err), test.words) {
			t.Errorf("%s: %v (%v), want %v (%s)", test.script, fabric.OutcomeOf(err), err, test.want, test.words)
		}
	}
}

// timerless states a deadline and never fires, as an agent's context may.
type timerless struct {
	context.Context
	deadline time.Time
}

func (c timerless) Deadline() (time.Time, bool) { return c.deadline, true }

func soon() context.Context {
	return timerless{context.Background(), time.Now().Add(300 * time.Millisecond)}
}

func TestASlowRunIsKilled(t *testing.T) {
	claimer := open(t, script("sleep 600; true"), exampleOptions(t)).(fabric.Claimer)
	if _, err := claimer.Claim(soon(), fabric.Task{ID: "W-1"}, run.Lease); !errors.Is(err, errTimeout) {
		t.Error(err)
	}
}

func TestWhatCannotRunIsRefusedEarly(t *testing.T) {
	for _, target := range []fabric.Target{{}, {Command: []string{"true"}, URLs: []string{"http://127.0.0.1:1"}}} {
		if _, err := New(target, Options{}); err == nil {
			t.Errorf("%+v was accepted", target)
		}
	}
	for _, options := range []Options{{}, exampleOptions(t)} {
		_, err := newDriver(t, fabric.Target{Command: []string{"leasesoak-no-such-program"}}, options).Prepare(t.Context(), run)
		if !strings.Contains(fmt.Sprint(err), "not found") {
			t.Error(err)
		}
	}
}

// The recorder hides secrets too, but cannot know one that it never saw, or that a quote has cut short.
func TestAProgramsSecretsAreNotQuoted(t *testing.T) {
	long := "hunter2" + strings.Repeat("x", 300)
	t.Setenv("QUEUE_API_TOKEN", "hunter2-inherited")
	for _, target := range []fabric.Target{
		script(`echo "sent $QUEUE_API_TOKEN" >&2; exit 70`),
		script(`echo "sent $2" >&2; exit 70`, "--password", long),
		script(`echo "sent $1" >&2; exit 70`, "--api-key="+long),
		script(`echo "sent $1" >&2; exit 70`, "redis://app:"+long+"@localhost"),
	} {
		_, err := open(t, target, exampleOptions(t)).(fabric.Releaser).Release(t.Context(), fabric.Lease{Task: fabric.Task{ID: "1"}, Token: "1"})
		if err == nil || !strings.Contains(err.Error(), "sent") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}
