package main

import (
	"fmt"
	"os"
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

// BenchmarkSoakMemory gives the resident memory of a half-hour run, with both
// servers embedded, as the median of each five minutes after the first. It leaves
// out the pages of the binary itself, which the kernel drops and reloads at will.
func BenchmarkSoakMemory(b *testing.B) {
	const stretches, samples, every = 6, 59, 5 * time.Second
	u := newUser(b)
	run := u.start("run", "soak", "--agents", "500", "--duration", "30m", "--json", "--set", "timeout=30s", "--set", "max_outage=5m")
	var medians []float64
	for range stretches {
		var resident []float64
		for range samples {
			time.Sleep(every)
			resident = append(resident, run.megabytes("RssAnon"))
		}
		slices.Sort(resident)
		medians = append(medians, resident[samples/2])
		b.Logf("medians in MB: %.1f", medians)
	}
	b.ReportMetric(slices.Max(medians[1:])/slices.Min(medians[1:]), "highest/lowest")
	b.ReportMetric(float64(run.exits(0).result().Calls), "calls")
}
