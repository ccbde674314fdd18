package metrics

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/latency"
)

func serve(t *testing.T, m *Metrics) (scrape func() []string) {
	address := testenv.FreeAddress(t)
	stop, err := m.Serve(address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	if _, err := m.Serve(address); err == nil {
		t.Error("served twice on one address")
	}
	return func() []string {
		reply, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if err != nil || reply.StatusCode != http.StatusOK {
			t.Fatalf("%v: %s", err, body)
		}
		return slices.DeleteFunc(strings.Split(string(body), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
	}
}

func busySecond() *latency.Second {
	s := &latency.Second{At: 9 * time.Second, Agents: 200, Rate: 50, Backlog: 3, Held: 4, TargetMemory: 1000, GeneratorCPU: 0.5}
	for _, length := range []time.Duration{time.Millisecond, 3 * time.Millisecond, time.Hour} {
		s.Calls[fabric.OpGet].Response.Record(length)
		s.Calls[fabric.OpGet].Outcomes[fabric.OK]++
	}
	s.Late = 1
	return s
}

func TestARunKeepsItsPromisedNames(t *testing.T) {
	m := New()
	scrape := serve(t, m)
	m.ObserveSecond(busySecond())
	m.ObserveSecond(busySecond())
	m.ObserveTally(&busySecond().Tally)
	m.ObserveReport(check.Report{
		Invariants: []check.Invariant{{Name: "final", Checked: 5, Violations: 1, Undecided: 2}},
		Hazards:    []check.Hazard{{Name: "late_accepted", Count: 7}},
	})
	lines := scrape()
	for want := range strings.SplitSeq(`calls_total{call="get",outcome="ok"} 6
		worker_calls_total{call="get",outcome="ok"} 3
		call_duration_seconds_bucket{call="get",le="0.001"} 2
		call_duration_seconds_bucket{call="get",le="300"} 4
		call_duration_seconds_count{call="get"} 6
		call_service_seconds_count{call="get"} 0
		reclaim_seconds_count 0
		start_lag_seconds_count 0
		late_calls_total 2
		load_seconds 10
		agents 200
		asked_tasks_per_second 50
		backlog_tasks 3
		held_tasks 4
		target_memory_bytes 1000
		generator_cpu_ratio 0.5
		invariant_checks{invariant="final"} 5
		invariant_undecided{invariant="final"} 2
		invariant_violations{invariant="final"} 1
		hazards{hazard="late_accepted"} 7`, "\n\t\t") {
		if !slices.Contains(lines, "leasesoak_"+want) {
			t.Errorf("no leasesoak_%s", want)
		}
	}
}

func TestAWorkerServesNoneOfTheRunsSeries(t *testing.T) {
	m := New()
	scrape := serve(t, m)
	var cohorts sync.WaitGroup
	for range 50 {
		cohorts.Go(func() { m.ObserveTally(&busySecond().Tally) })
	}
	scrape()
	cohorts.Wait()
	lines := scrape()
	if !slices.Contains(lines, `leasesoak_worker_calls_total{call="get",outcome="ok"} 150`) {
		t.Error("calls went missing")
	}
	for _, line := range lines {
		if !strings.HasPrefix(line, "leasesoak_worker_") && !strings.HasPrefix(line, "leasesoak_process_") {
			t.Error(line)
		}
	}
}

func TestNilMetricsDoNothing(t *testing.T) {
	var m *Metrics
	m.ObserveTally(&latency.Tally{})
	m.ObserveSecond(busySecond())
	m.ObserveReport(check.Report{})
	stop, err := m.Serve("not an address")
	if err != nil {
		t.Fatal(err)
	}
	stop()
}
