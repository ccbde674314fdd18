//go:build unix

package check_test

import (
	"fmt"
	"maps"
	"runtime"
	"runtime/metrics"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

// cost is what a piece of work took. Peak is the most heap that it used beyond
// what was live before, garbage included.
type cost struct {
	wall, cpu time.Duration
	peak      uint64
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measure(b *testing.B, work func()) cost {
	base, done, peak := liveHeap(), make(chan struct{}), make(chan uint64)
	go func() {
		heap, most := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, base
		for running := true; running; {
			select {
			case <-done:
				running = false
			case <-time.After(5 * time.Millisecond):
			}
			metrics.Read(heap)
			most = max(most, heap[0].Value.Uint64())
		}
		peak <- most - base
	}()
	start, cpu := time.Now(), cpuTime(b)
	work()
	spent := cost{wall: time.Since(start), cpu: cpuTime(b) - cpu}
	close(done)
	spent.peak = <-peak
	return spent
}

// mutexPerTask is all that Porcupine is asked to check: no time, no tokens.
var mutexPerTask = porcupine.Model{
	Partition: func(operations []porcupine.Operation) [][]porcupine.Operation {
		byTask := map[history.TaskID][]porcupine.Operation{}
		for _, operation := range operations {
			task := operation.Input.(*history.Record).Task
			byTask[task] = append(byTask[task], operation)
		}
		return slices.Collect(maps.Values(byTask))
	},
	Init: func() any { return history.AgentID(0) },
	Step: func(state, input, _ any) (bool, any) {
		holder, r := state.(history.AgentID), input.(*history.Record)
		switch {
		case r.Outcome == fabric.Refused:
			return holder != 0, state
		case r.Op == fabric.OpClaimNext:
			return holder == 0, r.Agent
		case r.Op == fabric.OpComplete:
			return holder == r.Agent, history.AgentID(0)
		}
		return r.Op == fabric.OpCreate || holder == r.Agent, state
	},
}

// Both are handed the history ready-made, and neither is charged for holding it.
func BenchmarkAgainstPorcupine(b *testing.B) {
	const calls = 1_000_000
	records, operations := make([]history.Record, 0, calls), make([]porcupine.Operation, calls)
	newLoad(2000).run(calls, func(r *history.Record) { records = append(records, *r) })
	for i := range records {
		operations[i] = porcupine.Operation{Input: &records[i], Call: int64(records[i].Start), Return: int64(records[i].End)}
	}
	var ours, theirs cost
	add := func(total *cost, one cost) {
		*total = cost{total.wall + one.wall, total.cpu + one.cpu, max(total.peak, one.peak)}
	}
	for b.Loop() {
		add(&ours, measure(b, func() {
			// The judge hands over a tick's records at a time: these are a fifth of a second's.
			c := check.New(history.Header{Complete: true})
			for batch := range slices.Chunk(records, 10_000) {
				c.AddAll(batch)
			}
			c.Finish()
			if got := findings(c.Report()); got != "" {
				b.Fatalf("found %q", got)
			}
		}))
		add(&theirs, measure(b, func() {
			if !porcupine.CheckOperations(mutexPerTask, operations) {
				b.Fatal("Porcupine rejects the history")
			}
		}))
	}
	runtime.KeepAlive(operations)
	for name, spent := range map[string]cost{"checker": ours, "porcupine": theirs} {
		b.ReportMetric(float64(b.N*calls)/spent.cpu.Seconds(), name+"-calls/cpu-s")
		b.ReportMetric(float64(spent.peak)/1e6, name+"-MB")
	}
	b.ReportMetric(float64(theirs.cpu)/float64(ours.cpu), "speed-ratio-cpu")
	b.ReportMetric(float64(theirs.wall)/float64(ours.wall), "speed-ratio-wall")
	b.ReportMetric(float64(ours.peak)/float64(theirs.peak), "memory-ratio")
}

func reportPerCall(b *testing.B, calls int, work func()) {
	start := cpuTime(b)
	for b.Loop() {
		work()
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N*calls), "cpu-ns/call")
}

func BenchmarkStampede(b *testing.B) {
	for _, outcome := range []fabric.Outcome{fabric.Refused, fabric.Unknown} {
		for _, claims := range []int{1000, 10_000, 100_000} {
			records := stampede(claims, outcome)
			b.Run(fmt.Sprintf("%s/%d", outcome, claims), func(b *testing.B) {
				reportPerCall(b, claims, func() { judge(history.Header{}, records) })
			})
		}
	}
}

func BenchmarkWorkloads(b *testing.B) {
	const calls = 200_000
	idle := func(add func(*history.Record)) func(*history.Record) {
		return func(r *history.Record) {
			if r.Start > 150*time.Millisecond {
				*r = history.Record{Start: r.Start, End: r.End, Agent: r.Agent, Op: fabric.OpClaimNext, Outcome: fabric.Empty, Lease: 10 * time.Second}
			}
			add(r)
		}
	}
	for name, through := range map[string]func(func(*history.Record)) func(*history.Record){
		"throughput": func(add func(*history.Record)) func(*history.Record) { return add }, "idle": idle, "chaos": chaos,
	} {
		b.Run(name, func(b *testing.B) {
			reportPerCall(b, calls, func() { newLoad(3750).run(calls, through(check.New(history.Header{Complete: true}).Add)) })
		})
	}
}

func BenchmarkCheckpoint(b *testing.B) {
	c := check.New(history.Header{Complete: true})
	newLoad(2000).run(100_000, c.Add)
	for b.Loop() {
		data, err := c.MarshalBinary()
		must(b, err)
		b.ReportMetric(float64(len(data)), "bytes")
	}
}

// BenchmarkCores checks half a million live tasks, a tick's calls at a time, on one core and on all.
func BenchmarkCores(b *testing.B) {
	const live, ticks, tickCalls = 500_000, 50, 10_000
	c, load, cores := check.New(history.Header{Complete: true}), newLoad(live), runtime.GOMAXPROCS(0)
	load.run(5*live, c.Add)
	var records []history.Record
	var spent [2]cost
	for b.Loop() {
		for tick := range 2 * ticks {
			records = records[:0]
			load.run(tickCalls, func(r *history.Record) { records = append(records, *r) })
			runtime.GOMAXPROCS([]int{1, cores}[tick%2])
			start, cpu := time.Now(), cpuTime(b)
			c.AddAll(records)
			spent[tick%2].wall += time.Since(start)
			spent[tick%2].cpu += cpuTime(b) - cpu
		}
	}
	if got := findings(c.Report()); got != "" {
		b.Fatalf("found %.80q", got)
	}
	b.ReportMetric(float64(spent[0].wall)/float64(b.N*ticks*tickCalls), "one-core-ns/call")
	b.ReportMetric(float64(spent[0].wall)/float64(spent[1].wall), "speed-ratio-wall")
	b.ReportMetric(float64(spent[1].cpu)/float64(spent[0].cpu), "cpu-ratio")
}
