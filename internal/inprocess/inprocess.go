// Package inprocess soaks a driver with one cohort and a checker, all in this
// process, for tests. It uses neither Temporal, NATS nor the disk, and runs as
// well in testing/synctest's virtual time as in real time.
package inprocess

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/clock"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/record"
)

// Config describes a soak.
type Config struct {
	Run  fabric.Run
	Seed uint64
	// Load is given the lease that the target really grants.
	Load func(lease time.Duration) agents.Load
}

// Findings are what a soak found.
type Findings struct {
	check.Report
	Coverage agents.Coverage
	// Errors counts the causes of failed and unknown calls.
	Errors record.Texts
}

// UsualLoad is ten leases of every behaviour, by the given number of agents.
func UsualLoad(count int) func(lease time.Duration) agents.Load {
	return func(lease time.Duration) agents.Load {
		load := agents.Load{
			Work: lease / 2, Heartbeat: lease / 3, Poll: lease / 4, Timeout: 5 * time.Second,
			Mix: agents.Mix{Finish: 50, FinishLate: 10, Release: 8, Abandon: 5, Disconnect: 2, Zombie: 8, Reclaim: 5, Audit: 12},
		}
		load.Phases = []agents.Phase{{Duration: 10 * lease, Agents: count, Rate: load.SteadyRate(count, lease)}}
		return load
	}
}

const judgeEvery = 100 * time.Millisecond

// Soak prepares the target, applies the load, settles and cleans up.
func Soak(ctx context.Context, driver fabric.Driver, config Config) (*Findings, error) {
	run := config.Run
	profile, err := driver.Prepare(ctx, run)
	if err != nil {
		return nil, err
	}
	if profile.Lease == 0 {
		profile.Lease = run.Lease
	}
	run.Lease = profile.Lease
	load := config.Load(run.Lease)
	header, err := record.Preflight(ctx, driver, run, profile, load.Timeout)
	if err != nil {
		return nil, err
	}

	source, now := history.Source{Cohort: 1}, clock.StartingAt(0)
	j := &judge{checker: check.New(header), recorder: record.New(record.Config{Source: source, Header: header, Clock: now, Timeout: load.Timeout})}
	j.recorder.Permit(record.Forever)
	j.recorder.Measure(0)
	cohort := agents.New(agents.Config{
		Load: load, Profile: profile, Seed: config.Seed, Cohorts: 1,
		Keys:  fabric.Key{Run: run.ID, Number: uint64(source.Task(0))},
		Clock: sleeper{now}, Recorder: j.recorder, Cues: make(cues, 1024),
		Open: func(ctx context.Context, who agents.Identity, number int) (fabric.Client, error) {
			return driver.Open(ctx, run, profile, fabric.Agent{Name: source.Agent(who.Index, who.Session).String(), Number: number})
		},
	})
	stopJudging := j.keepUp()
	if err = cohort.Run(ctx); err == nil {
		j.recorder.Measure(record.Forever)
		j.findings.Coverage, err = j.settle(ctx, cohort, run.ID)
	}
	stopJudging()
	j.catchUp(true)
	j.checker.Finish()
	j.findings.Report = j.checker.Report()
	return &j.findings, errors.Join(err, driver.Cleanup(ctx, run, profile))
}

// judge feeds one recorder's batches to a checker.
type judge struct {
	recorder *record.Recorder

	mutex      sync.Mutex
	checker    *check.Checker
	queue      record.Queue
	unresolved time.Duration
	findings   Findings
}

func (j *judge) keepUp() (stop func()) {
	stopping := make(chan struct{})
	var judging sync.WaitGroup
	judging.Go(func() {
		for ticks := time.Tick(judgeEvery); ; j.catchUp(false) {
			select {
			case <-ticks:
			case <-stopping:
				return
			}
		}
	})
	return func() {
		close(stopping)
		judging.Wait()
	}
}

func (j *judge) catchUp(last bool) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	batch := j.recorder.Take()
	j.findings.Errors.Merge(batch.Errors)
	j.unresolved = max(j.unresolved, batch.Unresolved)
	if last {
		batch.Watermark = record.Forever
	}
	j.queue.Add(batch.Records...)
	for _, entry := range j.queue.Release(batch.Watermark) {
		j.checker.Add(&entry)
	}
	j.checker.Advance(batch.Watermark)
}

func (j *judge) settle(ctx context.Context, cohort *agents.Cohort, runID string) (agents.Coverage, error) {
	j.catchUp(false)
	j.mutex.Lock()
	plan := agents.Settling{Unresolved: j.unresolved, Outage: 10 * time.Second}
	j.mutex.Unlock()
	j.recorder.Event(history.Record{Event: history.Settle}, 0, 0)
	plan.Unfinished = func(context.Context) ([]fabric.Task, error) {
		// The watermark must pass the calls that have only just ended.
		time.Sleep(time.Millisecond)
		j.catchUp(false)
		j.mutex.Lock()
		defer j.mutex.Unlock()
		return record.Tasks(runID, j.checker.Unfinished()), nil
	}
	return cohort.Settle(ctx, plan)
}

// sleeper awaits by sleeping, since spinning would stop virtual time for good.
type sleeper struct{ clock.Local }

func (s sleeper) Await(at time.Duration) { time.Sleep(at - s.Now()) }

type cues chan agents.Cue

func (c cues) Received() <-chan agents.Cue { return c }

func (c cues) Send(cue agents.Cue) {
	select {
	case c <- cue:
	default:
	}
}
