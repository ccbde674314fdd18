package faults

import (
	"bufio"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/target"
)

// redisOffset returns how far Redis's clock is from ours, to the nearest minute.
func redisOffset(t *testing.T, address string) time.Duration {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Write([]byte("TIME\r\n"))
	must(t, err)
	// The seconds follow the lengths of the array and of its first element.
	lines := bufio.NewScanner(conn)
	for range 3 {
		lines.Scan()
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(lines.Text()), 10, 64)
	must(t, err)
	return time.Until(time.Unix(seconds, 0)).Round(time.Minute)
}

// Debian's Redis also has the jemalloc with which libfaketime deadlocks.
func TestAClockStepsDriftsAndIsSetRight(t *testing.T) {
	address := testenv.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	redis := testenv.Program(t, "apt-get install redis-server", "redis-server")
	fleet := mustStartFor(t, Fault{Kind: Clock}, Process{Name: "redis", Command: target.Command{redis, "--bind", "127.0.0.1", "--port", port, "--dir", "{dir}"}, Ready: address})
	forward, back := Planned{Kind: Clock, Process: "redis", By: time.Hour}, Planned{Lane: 1, Kind: Clock, Process: "redis", By: -3 * time.Hour}
	expect := func(err error, want time.Duration) {
		t.Helper()
		if must(t, err); redisOffset(t, address) != want {
			t.Errorf("the clock is off by %v, want %v", redisOffset(t, address), want)
		}
	}
	expect(nil, 0)
	expect(Inject(t.Context(), nil, fleet, forward, nil), time.Hour)
	expect(Inject(t.Context(), nil, fleet, back, nil), -2*time.Hour)
	expect(Heal(t.Context(), nil, fleet, forward, nil), -3*time.Hour)
	expect(Heal(t.Context(), nil, fleet, back, nil), 0)

	drift := Planned{Kind: Clock, Process: "redis", By: 1000 * time.Hour, Drift: true, For: time.Hour}
	must(t, Inject(t.Context(), nil, fleet, drift, nil))
	must(t, poll(t.Context(), patience, func() error {
		if offset := redisOffset(t, address); offset < 2*time.Minute || offset > drift.By/2 {
			return errors.New("the clock is off by " + offset.String())
		}
		return nil
	}))
	expect(Heal(t.Context(), nil, fleet, drift, nil), 0)

	must(t, Inject(t.Context(), nil, fleet, Planned{Lane: 1, Kind: Pause, Process: "redis"}, nil))
	must(t, poll(t.Context(), patience, func() error {
		// The signal takes a moment to stop every thread.
		must(t, Inject(t.Context(), nil, fleet, forward, nil))
		if err := Heal(t.Context(), nil, fleet, forward, nil); !errors.Is(err, ErrNoHold) {
			return errors.New("a step that the process slept through counts as having taken hold")
		}
		return nil
	}))
}

func TestTheClockOfAGoProgramIsNotTakenToMove(t *testing.T) {
	fault := Fault{Kind: Clock}
	hidden, _ := server(t, "hidden")
	hidden.Command = target.Command{"sh", "-c", `"$0" & wait`, os.Args[0]}
	fleet := mustStartFor(t, fault, hidden)
	err := Inject(t.Context(), nil, fleet, Planned{Kind: Clock, Process: "hidden", By: time.Hour}, nil)
	if expectMention(t, err, "is a Go program"); !errors.Is(err, ErrNoHold) {
		t.Errorf("behind a script: %v", err)
	}
	plain := Process{Name: "plain", Command: target.Command{"env", "A=b", os.Args[0]}}
	expectMention(t, Possible(fault, []Process{hidden, plain}), "process plain", "is a Go program")
	must(t, Possible(Fault{Kind: Clock, Process: "hidden"}, []Process{hidden, plain}))
}
