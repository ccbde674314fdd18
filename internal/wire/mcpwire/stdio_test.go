package mcpwire

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// shell serves a script in which "reply ID RESULT" answers a request.
func shell(t *testing.T, script string, arguments ...string) *Session {
	const reply = `reply() { printf '{"jsonrpc":"2.0","id":"%s","result":%s}\n' "$1" "$2"; }; `
	return connect(t, fabric.Target{Command: append([]string{"sh", "-c", reply + script, "sh"}, arguments...)})
}

func TestStdioPassesOverBannersAndAnswersPings(t *testing.T) {
	session := shell(t, `echo Welcome; read call; echo '{"jsonrpc":"2.0","id":7,"method":"ping"}'; read pong
		reply a-1 "{\"pong\":$pong,\"author\":\"$1\"}"; read end`, "agent:{agent}")
	reply, err := session.Request(within(t, time.Minute), "hello", "", "")
	if err != nil || reply.Fault != FaultStrayOutput || reply.Result.Get("pong.id").Int() != 7 || reply.Result.Get("author").Str != "agent:a" {
		t.Fatalf("%+v, %v", reply, err)
	}
}

func TestABrokenProcessIsNamed(t *testing.T) {
	t.Setenv("TEST_TOKEN", "hunter2hunter2")
	for script, words := range map[string]string{
		`read call; echo "bad key $TEST_TOKEN $1" >&2; exit 3`: "ended (exit status 3): bad key *** --key=***",
		`read call; exec >&-; sleep 60`:                        "closed its output",
		`read call; exec cat /dev/zero`:                        "limit of 16 MiB",
		`read call; read end`:                                  "no answer: timed out",
		`read call; echo garbage; read end`:                    "timed out, and the server's output is not JSON-RPC",
	} {
		limit := time.Minute
		if strings.Contains(words, "timed out") {
			limit = 2 * time.Second
		}
		_, err := shell(t, script, "--key=swordfish1").Request(within(t, limit), "hello", "", "")
		if fabric.OutcomeOf(err) != fabric.Unknown || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: %v", script, err)
		}
	}
	dialer, _ := NewDialer(fabric.Target{Command: []string{filepath.Join(t.TempDir(), "absent")}}, 0)
	if _, err := dialer.Connect(t.Context(), fabric.Agent{}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a program that is missing: %v", err)
	}
}

func TestALateAnswerIsNotTakenForTheNextSessions(t *testing.T) {
	host := shell(t, `read first; read second; reply a-1 '"late"'; reply a-2 '"fresh"'; read end`)
	if _, err := host.Share(host.agent).Request(within(t, time.Second), "first", "", ""); !errors.Is(err, errSilence) {
		t.Fatal(err)
	}
	reply, err := host.Share(host.agent).Request(within(t, time.Minute), "second", "", "")
	if err != nil || reply.Result.Str != "fresh" || reply.Request != 2 || reply.Fault != "" {
		t.Fatalf("%+v, %v", reply, err)
	}
}

func TestAProcessThatDoesNotReadHoldsNobodyPastTheDeadline(t *testing.T) {
	session := shell(t, "sleep 60")
	if _, err := session.Request(within(t, time.Second), "big", "", `{"text":"`+strings.Repeat("x", 1<<20)+`"}`); fabric.OutcomeOf(err) != fabric.Unknown {
		t.Fatal(err)
	}
	<-session.process.done
	if _, err := session.Request(within(t, time.Minute), "next", "", ""); !errors.Is(err, fabric.ErrClientLost) {
		t.Fatal(err)
	}
}

func TestALegacyProcessThatExitsOnDiscoverIsStartedAgain(t *testing.T) {
	session := shell(t, `read call; case $call in *'"initialize"'*) reply a-2 '{"protocolVersion":"2025-06-18"}'; cat >/dev/null;; esac`)
	if _, err := session.Negotiate(within(t, time.Minute), ""); err != nil || session.Version() != "2025-06-18" {
		t.Fatalf("version %q, %v", session.Version(), err)
	}
}

func TestClosingTheDialerEndsAStubbornGroup(t *testing.T) {
	path := filepath.Join(t.TempDir(), "alive")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	session := shell(t, `trap '' TERM; sleep 600 >"$1" & wait`, path)
	alive, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	session.dialer.Close()
	_ = alive.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(alive); err != nil {
		t.Fatalf("the grandchild is still there: %v", err)
	}
}

func TestARawMessageMayNestWithoutLimit(t *testing.T) {
	session := shell(t, `head -n 1 >/dev/null; reply x '"read"'; read end`)
	reply, err := session.Send(within(t, time.Minute), Raw{Body: strings.Repeat("[", 16<<20)})
	if err != nil || !strings.Contains(reply.Body, `"read"`) {
		t.Fatalf("%q, %v", reply.Body, err)
	}
}
