package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
)

// driverBench is the MCP driver alone, in this process, with nothing recorded or checked.
type driverBench struct {
	driver  fabric.Driver
	run     fabric.Run
	profile fabric.Profile
	tasks   atomic.Uint64
}

func (b *bench) driver(ctx context.Context) error {
	agents := cmp.Or(b.agents, 64)
	err := b.withDriverBench(ctx, 0, func(r *driverBench) error {
		return b.profiled(func() error { return r.speed(ctx, agents, b.duration) })
	})
	if err != nil {
		return err
	}
	if _, _, err := b.peers(ctx, agents); err != nil {
		return err
	}
	for _, size := range []struct{ clients, connections int }{{5000, 0}, {50000, 256}} {
		err := b.withDriverBench(ctx, size.connections, func(r *driverBench) error {
			heap, stack, err := r.idleBytes(ctx, size.clients)
			fmt.Printf("%d idle clients, connections: %d: %d bytes of heap and %d of stack each\n", size.clients, size.connections, heap, stack)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) profiled(work func() error) error {
	if b.cpuProfile == "" {
		return work()
	}
	file, err := os.Create(b.cpuProfile)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return work()
}

func (b *bench) withDriverBench(ctx context.Context, connections int, use func(*driverBench) error) (err error) {
	r := &driverBench{run: fabric.Run{ID: "bench", Lease: time.Minute}}
	if r.driver, err = mcp.New(fabric.Target{URLs: []string{b.url}}, mcp.Options{Connections: connections}); err != nil {
		return err
	}
	defer r.driver.Close()
	if r.profile, err = r.driver.Prepare(ctx, r.run); err != nil {
		return err
	}
	return use(r)
}

func (r *driverBench) open(ctx context.Context, number int) (fabric.Client, error) {
	return r.driver.Open(ctx, r.run, r.profile, fabric.Agent{Name: "agent." + strconv.Itoa(number), Number: number})
}

const callsPerTask = 5

// serve takes one task through its life.
func (r *driverBench) serve(ctx context.Context, client fabric.Client) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	created, creating := client.Create(ctx, fabric.Key{Run: r.run.ID, Number: r.tasks.Add(1)}, "a small payload")
	_, admitting := client.(fabric.Admitter).Admit(ctx, created.Task)
	claimed, claiming := client.ClaimNext(ctx, r.run.Lease)
	held := fabric.Lease{Task: claimed.Task, Token: claimed.Token}
	_, renewing := client.(fabric.Heartbeater).Heartbeat(ctx, held, r.run.Lease)
	_, completing := client.Complete(ctx, held)
	return errors.Join(creating, admitting, claiming, renewing, completing)
}

func (r *driverBench) speed(ctx context.Context, agents int, duration time.Duration) error {
	began, before := time.Now(), ownCPU()
	var group errgroup.Group
	for number := range agents {
		group.Go(func() error {
			client, err := r.open(ctx, number)
			if err != nil {
				return err
			}
			defer client.Close()
			for err == nil && time.Since(began) < duration {
				err = r.serve(ctx, client)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	cost{calls: callsPerTask * r.tasks.Load(), cpu: ownCPU() - before, wall: time.Since(began)}.print("MCP driver")
	return nil
}

// idleBytes measures clients that have each made a call on a goroutine of their
// own. The stacks are read before a collection can shrink them.
func (r *driverBench) idleBytes(ctx context.Context, count int) (heap, stack uint64, err error) {
	before := collect()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	called, done := make(chan error), make(chan struct{})
	var agents sync.WaitGroup
	defer agents.Wait()
	defer close(done)
	for number := range count {
		agents.Go(func() {
			client, err := r.open(ctx, number)
			if err == nil {
				defer client.Close()
				err = r.serve(ctx, client)
			}
			called <- err
			<-done
		})
		if err := <-called; err != nil {
			return 0, 0, err
		}
	}
	var grown runtime.MemStats
	runtime.ReadMemStats(&grown)
	return (collect().HeapAlloc - before.HeapAlloc) / uint64(count), (grown.StackInuse - before.StackInuse) / uint64(count), nil
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func collect() runtime.MemStats {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats
}
