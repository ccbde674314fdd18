package faults

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/target"
)

// mustStartFor skips where the machine cannot carry the fault out, but not in CI.
func mustStartFor(t *testing.T, fault Fault, processes ...Process) *Fleet {
	t.Helper()
	if err := Possible(fault, processes); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	fleet, err := StartFleet(t.Context(), t.TempDir(), processes, fault)
	must(t, err)
	t.Cleanup(fleet.Stop)
	return fleet
}

// fetch returns the body of a reply, or nothing.
func fetch(url string, timeout time.Duration) string {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get(url)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

func TestAnIsolatedProcessLosesItsPeersAndKeepsItsClients(t *testing.T) {
	a, atA := server(t, "a")
	b, atB := server(t, "b")
	c, atC := server(t, "c")
	fleet := mustStartFor(t, Fault{Kind: Isolate}, a, b, c)
	// tell has one server send a word to another, on a connection that it keeps.
	tell := func(from, to, word string) { fetch("http://"+from+"/tell?to="+to+"&word="+word, patience) }
	heard := func(at, word string, within time.Duration) bool {
		return fetch("http://"+at+"/heard?word="+word, within) != ""
	}
	for _, pair := range [][2]string{{atA, atB}, {atB, atA}, {atB, atC}} {
		if tell(pair[0], pair[1], pair[0]); !heard(pair[1], pair[0], patience) {
			t.Fatalf("%s does not reach %s", pair[0], pair[1])
		}
	}
	for _, direction := range []Direction{Both, In, Out} {
		fault, word := Planned{Kind: Isolate, Process: "a", Direction: direction}, string(direction)
		must(t, Inject(t.Context(), nil, fleet, fault, nil))
		tell(atA, atB, word)
		tell(atB, atA, word)
		tell(atB, atC, word)
		for at, reached := range map[string]bool{atA: direction == Out, atB: direction == In, atC: true} {
			if wait := map[bool]time.Duration{true: patience, false: 200 * time.Millisecond}[reached]; heard(at, word, wait) != reached {
				t.Errorf("%s: did %s hear its peer? Want %v", direction, at, reached)
			}
		}
		if pidAt(atA, patience) == "" {
			t.Errorf("%s: a client did not reach the isolated process", direction)
		}
		must(t, Heal(t.Context(), nil, fleet, fault, nil))
		if !heard(atA, word, patience) || !heard(atB, word, patience) {
			t.Errorf("%s: what was held back did not arrive after healing", direction)
		}
	}

	idle := Planned{Kind: Isolate, Process: "a"}
	must(t, Inject(t.Context(), nil, fleet, idle, nil))
	pidAt(atA, patience)
	if err := Heal(t.Context(), nil, fleet, idle, nil); !errors.Is(err, ErrNoHold) {
		t.Errorf("a cut that held nothing back healed with %v", err)
	}

	kill := Planned{Kind: Kill, Process: "a"}
	must(t, Inject(t.Context(), nil, fleet, kill, nil))
	if _, err := net.Dial("tcp", atA); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialling a killed process gave %v", err)
	}
	must(t, Heal(t.Context(), nil, fleet, kill, nil))
	if tell(atC, atA, "back"); !heard(atA, "back", patience) {
		t.Error("a process that started again is not reached by its peers")
	}
}

func TestAProcessComesBackWhenTheLastOverlappingFaultEnds(t *testing.T) {
	victim, address := server(t, "victim")
	fleet := mustStart(t, t.TempDir(), victim)
	for _, kinds := range [][2]Kind{{Pause, Kill}, {Kill, Pause}, {Pause, Pause}} {
		first, second := Planned{Kind: kinds[0], Process: "victim"}, Planned{Lane: 1, Kind: kinds[1], Process: "victim"}
		must(t, Inject(t.Context(), nil, fleet, first, nil))
		must(t, Inject(t.Context(), nil, fleet, second, nil))
		must(t, Heal(t.Context(), nil, fleet, first, nil))
		if pidAt(address, 100*time.Millisecond) != "" {
			t.Errorf("%v: healing one fault healed both", kinds)
		}
		must(t, Heal(t.Context(), nil, fleet, second, nil))
		if pidAt(address, patience) == "" {
			t.Errorf("%v: it did not come back", kinds)
		}
	}
}

func TestTheLeaderIsNamedByItsNameOrItsPort(t *testing.T) {
	fleet := &Fleet{members: []*member{{name: "db", probe: probe{address: "127.0.0.1:7001"}}, {name: "db-2", probe: probe{address: "127.0.0.1:7002"}}}}
	for script, want := range map[string]string{
		`printf 'db-2\r\n'`: "db-2", `echo '"leader": "db",'`: "db", "echo 127.0.0.1; echo 7002": "db-2", "echo rabbit@db.; false": "db", `echo "$WHO"`: "db",
	} {
		if name, err := fleet.FindLeader(t.Context(), target.Command{"sh", "-c", script}, []string{"WHO=db"}, nil); name != want {
			t.Errorf("%s: %q, %v", script, name, err)
		}
	}
	for script, words := range map[string]string{"echo db db-2": "several", "echo db3": `printed "db3"`, "echo no curl >&2; exit 3": "no curl"} {
		_, err := fleet.askForLeader(t.Context(), []string{"sh", "-c", script}, nil, nil)
		expectMention(t, err, words)
	}
	election := target.Command{"sh", "-c", `[ -e "$0" ] && echo db; touch "$0"`, filepath.Join(t.TempDir(), "asked")}
	if name, err := fleet.FindLeader(t.Context(), election, nil, nil); name != "db" {
		t.Errorf("it did not wait for an election: %q, %v", name, err)
	}
}
