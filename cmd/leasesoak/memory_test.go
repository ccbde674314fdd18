package main

import (
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// megabytes reads one of a process's memory figures from Linux.
func (j *job) megabytes(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", j.Pid()))
	if err != nil {
		j.user.Fatal(err, j.stderr.String())
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	kilobytes, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	if err != nil {
		j.user.Fatal(err)
	}
	return kilobytes * 1024 / 1e6
}

// BenchmarkWorkerMemory gives a worker's peak resident memory by its agents,
// beside that of the same worker idle.
func BenchmarkWorkerMemory(b *testing.B) {
	for _, size := range []struct{ agents, connections int }{{50_000, 512}, {15_000, 0}} {
		b.Run(fmt.Sprintf("agents=%d/pool=%d", size.agents, size.connections), func(b *testing.B) {
			c := newShared(b)
			_, url := c.serve()
			worker := c.startWorkers(1)[0]
			idle := worker.megabytes("VmRSS")
			c.write("many.yaml", fmt.Sprintf("target: {options: {connections: %d}}\nrate: 30\npoll: 80s\ntimeout: 20s\nmax_outage: 1m\n", size.connections))
			found := c.startRun("many.yaml", "--target", url, "--agents", strconv.Itoa(size.agents), "--lease", "20s", "--duration", "100s").exits(0).result()
			peak := worker.megabytes("VmHWM")
			b.ReportMetric(peak, "peak-MB")
			b.ReportMetric(peak/idle, "x-idle")
			b.ReportMetric((peak-idle)*1e3/float64(size.agents), "kB/agent")
			b.ReportMetric(float64(found.Calls), "calls")
		})
	}
}

// BenchmarkTwoHoursOfChaos prints what a long run holds, with both servers embedded, as the
// median and the peak of each ten minutes. Memory leaves out the pages of the binary itself, which the
// kernel drops and reloads at will. A small max_history stands for the cap that a longer run meets.
func BenchmarkTwoHoursOfChaos(b *testing.B) {
	const stretches, samples, every = 12, 59, 10 * time.Second
	u := newUser(b)
	run := u.start("run", "chaos", "--duration", "2h", "--json", "--out", "out", "--set", "max_outage=2m", "--set", "max_history=4MB")
	run.awaitLoad(1)
	gauges := []struct {
		name string
		read func() float64
	}{
		{"memory, MB", func() float64 { return run.megabytes("RssAnon") }},
		{"open files", func() float64 {
			open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", run.Pid()))
			return float64(len(open))
		}},
		{"servers/, MB", func() float64 { return megabytesIn(u.path("out", "servers")) }},
		{"history/, MB", func() float64 { return megabytesIn(u.path("out", "history")) }},
		{"latency.hlog, MB", func() float64 { return megabytesIn(u.path("out", "latency.hlog")) }},
		{"target/, MB", func() float64 { return megabytesIn(u.path("out", "target")) }},
		{"the whole folder, MB", func() float64 { return megabytesIn(u.path("out")) }},
		{"events of the run's workflow", func() float64 { return u.events("workflow_id NOT LIKE 'leasesoak-%-%'") }},
		{"events of all other workflows", func() float64 { return u.events("workflow_id LIKE 'leasesoak-%-%'") }},
	}
	for stretch := range stretches {
		readings := make([][]float64, len(gauges))
		for range samples {
			time.Sleep(every)
			for i, gauge := range gauges {
				readings[i] = append(readings[i], gauge.read())
			}
		}
		fmt.Printf("stretch %d", stretch+1)
		for i, gauge := range gauges {
			slices.Sort(readings[i])
			fmt.Printf(" | %s: %.1f, %.1f", gauge.name, readings[i][samples/2], readings[i][samples-1])
		}
		fmt.Println()
	}
	found := run.exits(0).result()
	b.ReportMetric(float64(found.Calls), "calls")
	fmt.Println(strings.Join(found.Reasons, "; "))
}

// megabytesIn passes over the files that go while it looks.
func megabytesIn(dir string) (total float64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += float64(info.Size()) / 1e6
		}
		return nil
	})
	return total
}

// events counts the events that the embedded Temporal keeps of some workflows.
func (u *user) events(condition string) (count float64) {
	db, err := sql.Open("sqlite", "file:"+u.path("out", "servers", "temporal", "temporal.db")+"?mode=ro&_pragma=busy_timeout(10000)")
	if err == nil {
		defer db.Close()
		err = db.QueryRow("SELECT total(next_event_id - 1) FROM executions WHERE " + condition).Scan(&count)
	}
	if err != nil {
		u.Fatal(err)
	}
	return count
}
