package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/target"
)

// TestMain doubles as the target: a server that answers with its process id.
func TestMain(m *testing.M) {
	address := os.Getenv("FAULTS_TEST_LISTEN")
	if address == "" {
		goleak.VerifyTestMain(m)
		return
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go func() {
		<-terminated
		fmt.Println("graceful end")
		os.Exit(0)
	}()
	var peers, words sync.Map
	panic(http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch word, to := r.FormValue("word"), r.FormValue("to"); r.URL.Path {
		case "/crash":
			fmt.Println("out of memory")
			os.Exit(9)
		case "/tell":
			if _, known := peers.Load(to); !known {
				conn, _ := net.Dial("tcp", to)
				peers.Store(to, conn)
			}
			conn, _ := peers.Load(to)
			fmt.Fprintf(conn.(net.Conn), "GET /hear?word=%s HTTP/1.1\r\nHost: peer\r\n\r\n", word)
		case "/hear":
			words.Store(word, true)
		case "/heard":
			for _, heard := words.Load(word); !heard && r.Context().Err() == nil; _, heard = words.Load(word) {
				time.Sleep(time.Millisecond)
			}
		}
		if peer := os.Getenv("FAULTS_TEST_PEER"); peer != "" && pidAt(peer, patience) == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, os.Getpid())
	})))
}

func server(t *testing.T, name string) (Process, string) {
	address := testenv.FreeAddress(t)
	return Process{
		Name:    name,
		Command: target.Command{os.Args[0]},
		Env:     map[string]string{"FAULTS_TEST_LISTEN": address, "GORACE": "atexit_sleep_ms=0"},
		Ready:   "http://" + address,
	}, address
}

func pidAt(address string, timeout time.Duration) string { return fetch("http://"+address, timeout) }

func mustStart(t *testing.T, dir string, processes ...Process) *Fleet {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // the fleet must outlive it
	fleet, err := StartFleet(ctx, dir, processes)
	must(t, err)
	t.Cleanup(fleet.Stop)
	return fleet
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectMention(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(err), word) {
			t.Errorf("%q is not in: %v", word, err)
		}
	}
}

func read(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(path...))
	return string(content)
}

func TestProcessFaultsStrikeAndHeal(t *testing.T) {
	for _, kind := range processKinds {
		t.Run(string(kind), func(t *testing.T) {
			dir := t.TempDir()
			victim, address := server(t, "victim")
			// Under a wrapper, so that only a fault on the whole tree is felt.
			victim.Command = target.Command{"sh", "-c", `"$0" & wait`, os.Args[0]}
			bystander, otherAddress := server(t, "bystander")
			fleet := mustStart(t, dir, victim, bystander)
			fault := Planned{Kind: kind, Process: "victim"}
			before := pidAt(address, patience)
			must(t, Heal(t.Context(), nil, fleet, fault, nil))
			for range 2 {
				must(t, Inject(t.Context(), nil, fleet, fault, nil))
			}
			if pidAt(address, 200*time.Millisecond) != "" || pidAt(otherAddress, patience) == "" {
				t.Error("the victim, and it alone, should be silent")
			}
			must(t, fleet.Exited())
			for range 2 {
				must(t, Heal(t.Context(), nil, fleet, fault, nil))
			}
			if after := pidAt(address, patience); after == "" || (after == before) != (kind == Pause) {
				t.Errorf("process %s became %q", before, after)
			}
			if log := read(dir, "victim.log"); strings.Contains(log, "graceful end") != (kind == Restart) {
				t.Errorf("log: %s", log)
			}
		})
	}
}

func TestSetupRunsOncePerFolder(t *testing.T) {
	t.Setenv("FAULTS_TEST_WORD", "a b;c")
	dir := t.TempDir()
	spec, address := server(t, "db")
	spec.Ready = address
	spec.Setup = target.Command{"sh", "-c", `echo "$0" >> {dir}/setups`, "${FAULTS_TEST_WORD}"}
	for range 2 {
		fleet := mustStart(t, dir, spec)
		before := pidAt(address, patience)
		must(t, fleet.Restart(t.Context()))
		if after := pidAt(address, patience); after == before || after == "" || fleet.Memory() < 1<<20 {
			t.Errorf("process %s became %q, with %d bytes", before, after, fleet.Memory())
		}
		must(t, Inject(t.Context(), nil, fleet, Planned{Kind: Pause, Process: "db"}, nil))
		fleet.Stop()
		expectMention(t, Heal(t.Context(), nil, fleet, Planned{Kind: Kill, Process: "db"}, nil), "stopped")
	}
	if setups, ends := read(dir, "db", "setups"), strings.Count(read(dir, "db.log"), "graceful end"); setups != "a b;c\n" || ends != 4 {
		t.Errorf("setups %q and %d graceful ends", setups, ends)
	}
}

func TestANodeMayNeedALaterPeerToBeReady(t *testing.T) {
	first, _ := server(t, "first")
	second, address := server(t, "second")
	first.Env["FAULTS_TEST_PEER"] = address
	must(t, mustStart(t, t.TempDir(), first, second).Exited())
}

func TestAFailedStartNamesItsCauseAndLeavesNothing(t *testing.T) {
	stranger, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer stranger.Close()
	for want, spoil := range map[string]func(*Process){
		"already in use":    func(p *Process) { p.Ready = stranger.Addr().String() },
		"bad flag":          func(p *Process) { p.Command = target.Command{"sh", "-c", "echo bad flag; exit 2"} },
		"foreground":        func(p *Process) { p.Command = target.Command{"true"} },
		"not found":         func(p *Process) { p.Command = target.Command{"leasesoak-no-such-program"} },
		"setup: false":      func(p *Process) { p.Setup = target.Command{"false"} },
		"FAULTS_TEST_UNSET": func(p *Process) { p.Env["A"] = "${FAULTS_TEST_UNSET}" },
		"host:port":         func(p *Process) { p.Ready = "8080" },
		"fit for a folder":  func(p *Process) { p.Name = "../bad" },
	} {
		good, address := server(t, "good")
		bad, _ := server(t, "bad")
		spoil(&bad)
		_, err := StartFleet(t.Context(), t.TempDir(), []Process{good, bad})
		expectMention(t, err, bad.Name, want)
		if pidAt(address, patience) != "" {
			t.Errorf("%s: the first process was left running", want)
		}
	}
}

func TestACrashIsReportedAndNotHealedAway(t *testing.T) {
	spec, address := server(t, "db")
	fleet := mustStart(t, t.TempDir(), spec)
	pidAt(address+"/crash", patience)
	<-fleet.members[0].incarnation.Load().child.Done()
	fault := Planned{Kind: Kill, Process: "db"}
	for _, err := range []error{
		Inject(t.Context(), nil, fleet, fault, nil), Heal(t.Context(), nil, fleet, fault, nil), fleet.Restart(t.Context()), fleet.Exited(),
	} {
		expectMention(t, err, "db ended by itself", "exit status 9", "out of memory")
	}
}

func TestAnEchoedSecretReachesNeitherLogNorError(t *testing.T) {
	t.Setenv("FAULTS_TEST_WORD", "hunter2")
	dir := t.TempDir()
	spec, _ := server(t, "db")
	spec.Command = target.Command{"echo", "bad password", "${FAULTS_TEST_WORD}"}
	_, err := StartFleet(t.Context(), dir, []Process{spec})
	for _, text := range []string{fmt.Sprint(err), read(dir, "db.log")} {
		if !strings.Contains(text, "bad password ${FAULTS_TEST_WORD}") {
			t.Error(text)
		}
	}
}

func TestCommandFaults(t *testing.T) {
	t.Setenv("FAULTS_TEST_WORD", "$(date); *")
	s := scheduleOf(10, Fault{
		Kind: Command, Restarts: true,
		Inject: target.Command{"echo", "${FAULTS_TEST_WORD}"}, Heal: target.Command{"sh", "-c", "echo no such pod; exit 1"},
	})
	fault, _ := s.Next(0, nil)
	var log strings.Builder
	must(t, Inject(t.Context(), s.Faults, nil, fault, &log))
	if log.String() != "$(date); *\n" || !fault.Restarts {
		t.Errorf("log %q of %+v", log.String(), fault)
	}
	expectMention(t, Heal(t.Context(), s.Faults, nil, fault, nil), "faults[0]", "no such pod")
}

func TestLogIsBounded(t *testing.T) {
	log := &logFile{path: filepath.Join(t.TempDir(), "db.log"), limit: 4, redact: strings.Clone}
	defer log.Close()
	for line := range 5 {
		fmt.Fprintln(log, line)
	}
	if got := read(log.path+".1") + read(log.path); got != "2\n3\n4\n" {
		t.Errorf("kept %q", got)
	}
}
