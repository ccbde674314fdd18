package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// What the built-in profile asks for, worked out from its mix in docs/performance.md.
const (
	callsPerTask  = 7.73
	tasksPerAgent = 0.238
)

func (u *user) startCapacity(args ...string) *job {
	u.Helper()
	return u.start(append([]string{"capacity", "--json", "--out", "out"}, args...)...)
}

// The target takes 100 calls a second, which under leases of a second is 27 agents.
func TestCapacityAnswersAGoal(t *testing.T) {
	u := newUser(t)
	found := u.startCapacity("--agents", "20", "--goal", "40", "--lease", "1s",
		"--set", "target.reference={service_time: 20ms, concurrency: 2}", "--set", "thresholds=[{rule: p99 < 2 leases}]",
		"--max", "40", "--set", "capacity.confirm=1", "--set", "capacity.precision=1").exits(1).result()
	c := found.Capacity
	if c.Sustained == nil || c.Sustained.Agents.Value > 27 || c.Sustained.Agents.High > 40 || c.Goal.Headroom != c.Sustained.Agents.Value/40-1 {
		t.Fatalf("%q: %+v", found.Reasons, c)
	}
	if found.Format != 1 || found.Calls == 0 || len(found.Invariants) == 0 || found.Latency["claim_next"].Count == 0 {
		t.Errorf("the result lacks a soak's fields: %+v", found)
	}
	if said := u.start("resume", "out").exits(1, "first limit: at ").stdout.String(); !strings.HasPrefix(said, "NO  ") {
		t.Errorf("the answer does not come first:\n%s", said)
	}
}

func TestCapacityFailsOnAViolation(t *testing.T) {
	u := newUser(t)
	found := u.startCapacity("--flaw", "hollow-renew", "--agents", "20").exits(1, "agents, ").result()
	if len(violated(found)) == 0 || found.Capacity.Sustained != nil {
		t.Fatalf("%q: %+v", found.Reasons, found.Capacity)
	}
	u.start("check", u.path("out", found.Witnesses[0].File)).exits(1)
}

func TestCapacityOfATargetThatIsDown(t *testing.T) {
	newUser(t).startCapacity("--target", "http://"+testenv.FreeAddress(t)+"/mcp", "--goal", "10").exits(3, "cannot prepare")
}

func TestCapacityRefusesABadGoal(t *testing.T) {
	u := newUser(t)
	u.startCapacity("--goal", "2.5").exits(2, "whole number of agents")
	if _, err := os.Stat(u.path("out")); err == nil {
		t.Error("it made a run folder")
	}
}

// It is not parallel: other tests would take the target's cores.
func TestCapacityLandsJustUnderTheTruth(t *testing.T) {
	testenv.OnlyInFull(t, "it takes minutes and needs a quiet machine")
	const calls, limit = 200, 3 * time.Minute
	search := (&user{TB: t, dir: t.TempDir()}).startCapacity("--set", "target.reference={service_time: 20ms, concurrency: 4}")
	select {
	case <-search.Done():
	case <-time.After(limit):
		t.Fatalf("no answer within %v:\n%s", limit, &search.stderr)
	}
	found := search.exits(0).result().Capacity.Sustained
	// The rates are what one trial measured, which varies by chance.
	for _, figure := range []struct {
		name             string
		got, want, least float64
	}{
		{"calls a second", found.CallsPerSecond.Value, calls, 0.9},
		{"tasks a second", found.TasksPerSecond.Value, calls / callsPerTask, 0.9},
		{"agents", found.Agents.Value, calls / callsPerTask / tasksPerAgent, 0.95},
	} {
		if t.Logf("%.1f %s, of a true %.1f", figure.got, figure.name, figure.want); figure.got > figure.want || figure.got < figure.least*figure.want {
			t.Fail()
		}
	}
}
