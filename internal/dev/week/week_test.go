// Package week runs a soak of a week in virtual time, to show that nothing grows with it.
package week

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/result"
)

// maxHistory has room for several segments, each of which is five times the checker's state.
const maxHistory = 16 << 20

// chaos is the built-in scenario of that name with half the agents, slowed down fifteen times.
const chaos = `
target: {url: "http://127.0.0.1/mcp"}
seed: 1
agents: 30
lease: 30s
timeout: 15s
max_outage: 5m
max_history: %d
duration: %v
faults: [{kind: random, every: 3 leases, for: 1 lease}]
thresholds: [{rule: error_rate < 90%%, window: %v}, p50 < 1 lease]
`

// measure is something that must level off.
type measure struct {
	name string
	read func() int64
	// slack is the share by which it may vary once it has.
	slack float64
	// days has its most in each day.
	days [7]int64
}

func sizeOf(paths ...string) func() int64 {
	return func() (size int64) {
		for _, path := range paths {
			// A file may go while it is looked at.
			_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
				if err == nil && !info.IsDir() {
					size += info.Size()
				}
				return nil
			})
		}
		return size
	}
}

func liveHeap() int64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func openFiles() int64 {
	// Where there is no such folder, there are none to count.
	files, _ := os.ReadDir("/dev/fd")
	return int64(len(files))
}

func TestNothingGrowsInAWeekOfChaos(t *testing.T) {
	// Days of three minutes fill none of the bounded lists, so they show only that files and goroutines are let go.
	day, loseEvery, readings := 3*time.Minute, 10*time.Minute, 1
	if testenv.Full() {
		day, loseEvery, readings = 24*time.Hour, time.Hour, 24
	}
	dir, natsDir := t.TempDir(), t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	always := []*measure{
		{name: "goroutines", read: func() int64 { return int64(runtime.NumGoroutine()) }, slack: 0.15},
		{name: "open files", read: openFiles, slack: 0.15},
	}
	history, hlog := &measure{name: "history", read: sizeOf(in("history")), slack: 0.1}, &measure{name: "latency.hlog", read: sizeOf(in("latency.hlog"))}
	onceFull := []*measure{
		{name: "heap", read: liveHeap, slack: 0.05},
		{name: "checkpoint", read: sizeOf(in("checkpoint")), slack: 0.1},
		{name: "reports", read: sizeOf(in("result.json"), in("report.html"), in("junit.xml")), slack: 0.1},
		{name: "NATS", read: sizeOf(natsDir), slack: 0.25},
		history,
	}
	all := slices.Concat(always, onceFull, []*measure{hlog})

	synctest.Test(t, func(t *testing.T) {
		s := start(t, fmt.Sprintf(chaos, maxHistory, 7*day+time.Minute, day/time.Duration(readings)), dir, natsDir, loseEvery)
		for reading := range 7 * readings {
			time.Sleep(day / time.Duration(readings))
			synctest.Wait()
			s.must(report.Save(dir, s.judge.Snapshot()))
			for _, m := range all {
				m.days[reading/readings] = max(m.days[reading/readings], m.read())
			}
		}
		found := s.finish()
		t.Logf("%d calls, %d dropped from the history; %v", found.Calls, found.History.DroppedCalls, found.IncidentTotals)
		if found.Verdict != result.Pass || found.IncidentTotals[result.IncidentGap] == 0 || testenv.Full() && found.History.DroppedCalls == 0 {
			t.Errorf("%v: %q", found.Verdict, found.Reasons)
		}
	})

	for _, m := range all {
		t.Logf("%-12s %9d", m.name, m.days)
	}
	if testenv.Full() {
		always = append(always, onceFull...)
	}
	for _, m := range always {
		// The timeline halves its points on the fifth day, so a day is set against all those before it.
		if before, last := slices.Max(m.days[:5]), m.days[6]; float64(last) > float64(before)*(1+m.slack) {
			t.Errorf("%s grew from %d in the first five days to %d on the last", m.name, before, last)
		}
	}
	if most, mostLog := slices.Max(history.days[:]), slices.Max(hlog.days[:]); most > maxHistory*3/2 || mostLog > 8<<20 {
		t.Errorf("the history took %d bytes, and latency.hlog %d", most, mostLog)
	}
}
