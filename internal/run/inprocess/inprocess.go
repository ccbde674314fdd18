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
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/health"
	"github.com/leasesoak/leasesoak/internal/judge/merge"
	"github.com/leasesoak/leasesoak/internal/judge/settling"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/result"
)

// Config describes a soak.
type Config struct {
	Run  fabric.Run
	Seed uint64
	// Load is given the lease that the target really grants.
	Load func(lease time.Duration) agents.Load
	// Restart, if set, restarts the target halfway through the load, within restartLimit.
	Restart func()
	// OnSecond, if set, sees each second under load once it is complete, and may end the load.
	OnSecond func(*latency.Second) (enough bool)
	// Keep, if set, is given the history.
	Keep *History
}

// History is all that a soak recorded.
type History struct {
	Header  history.Header
	Records []history.Record
}

// UsualLoad is ten leases of every behaviour, by the given number of agents.
func UsualLoad(count int) func(lease time.Duration) agents.Load {
	return func(lease time.Duration) agents.Load {
		load := agents.Load{
			Work: lease / 2, Heartbeat: lease / 3, Poll: lease / 4, Timeout: 5 * time.Second,
			Mix: agents.Mix{Finish: 50, FinishLate: 10, Release: 8, Abandon: 5, Disconnect: 2, Zombie: 8, Reclaim: 5, Audit: 12}.WithAuto(),
		}
		load.Phases = []agents.Phase{{Duration: 10 * lease, Agents: count, Rate: agents.Rate(load.SteadyRate(count, lease))}}
		return load
	}
}

const (
	judgeEvery   = 100 * time.Millisecond
	restartLimit = 100 * time.Millisecond
)

// Soak prepares the target, applies the load, settles and cleans up. Its verdict
// follows the same rules as a run's.
func Soak(ctx context.Context, driver fabric.Driver, config Config) (*result.Result, error) {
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
	header, err := record.Preflight(ctx, driver, run, profile, load.Mix, load.Timeout)
	if err != nil {
		return nil, err
	}

	source, now := history.Source{Cohort: 1}, clock.StartingAt(0)
	// working also ends, with the cause, once the target has no more room for the soak.
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	j := &judge{checker: check.New(header), recorder: record.New(record.Config{Source: source, Header: header, Clock: now, Timeout: load.Timeout, OnFull: stop})}
	if j.kept = config.Keep; j.kept != nil {
		j.kept.Header = header
	}
	j.seconds = make([]latency.Second, (load.Duration()-1)/time.Second+1)
	j.checker.OnWait(func(kind check.Wait, at, waited time.Duration) {
		if kind == check.Pickup && at < load.Duration() {
			j.seconds[at/time.Second].Pickup.Record(waited)
		}
	})
	loading, endLoad := context.WithCancel(working)
	defer endLoad()
	j.onSecond = func(index int) {
		if config.OnSecond != nil && loading.Err() == nil && config.OnSecond(j.second(index, load)) {
			endLoad()
		}
	}
	j.recorder.Permit(record.Forever)
	j.recorder.Measure(0)
	cohort := agents.New(agents.Config{
		Load: load, Profile: profile, Offers: header.Has, Features: header.Features, Seed: config.Seed, Cohorts: 1,
		Keys:  fabric.Key{Run: run.ID, Number: uint64(source.Task(0))},
		Clock: sleeper{now}, Recorder: j.recorder, Cues: make(cues, 1024),
		Open: func(ctx context.Context, who agents.Identity, number int) (fabric.Client, error) {
			return driver.Open(ctx, run, profile, fabric.Agent{Name: source.Agent(who.Index, who.Session).String(), Number: number})
		},
	})
	stopJudging := j.keepUp()
	if config.Restart != nil {
		defer time.AfterFunc(load.Duration()/2, func() {
			j.recorder.Event(history.Record{Event: history.Restart}, 0, restartLimit)
			config.Restart()
		}).Stop()
	}
	found := &result.Result{Format: result.Format, Guarantees: header.Guarantees}
	full := func() bool { return working.Err() != nil && ctx.Err() == nil }
	if err = cohort.Run(loading); err == nil && !full() {
		j.recorder.Measure(record.Forever)
		found.Settling, err = j.settle(working, cohort, run.ID)
	}
	if full() {
		err = context.Cause(working)
	}
	stopJudging()
	j.catchUp(true)
	j.checker.Finish()
	found.Report = j.checker.Report()
	if err != nil {
		found.Doubts = []string{"the soak was cut short"}
	} else {
		found.Doubts = j.health(profile, load).Doubts(found.Answers)
		found.DoubtCoverage()
	}
	found.Decide()
	return found, errors.Join(err, driver.Cleanup(ctx, run, profile))
}

// judge feeds one recorder's batches to a checker.
type judge struct {
	recorder *record.Recorder

	mutex   sync.Mutex
	checker *check.Checker
	queue   merge.Queue
	seconds []latency.Second
	kept    *History
	// onSecond has been called for the seconds before closed.
	onSecond func(index int)
	closed   int
}

// second adds what was asked for and the state of the tasks to a second's calls.
func (j *judge) second(index int, load agents.Load) *latency.Second {
	second, stats := &j.seconds[index], j.checker.Stats()
	second.At, second.Backlog, second.Held = time.Duration(index)*time.Second, stats.Backlog, stats.Held
	phase, _ := load.At(second.At + time.Second/2)
	second.Phase, second.Agents, second.Rate = phase.Name, phase.Agents, phase.ScheduledRate()
	return second
}

func (j *judge) health(profile fabric.Profile, load agents.Load) *health.Health {
	h := health.New(profile, load.Poll)
	for index := range j.seconds {
		second := &j.seconds[index]
		second.At = time.Duration(index) * time.Second
		phase, _ := load.At(second.At + time.Second/2)
		second.Rate = phase.ScheduledRate() * min(load.Duration()-second.At, time.Second).Seconds()
		h.Observe(second, false)
	}
	return &h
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
	for _, measured := range batch.Tallies {
		// The last second also takes the calls that ended after the load.
		j.seconds[min(measured.Second, len(j.seconds)-1)].Merge(measured.Tally)
	}
	if last {
		batch.Watermark = record.Forever
	}
	j.queue.Add(batch.Records...)
	j.recorder.Recycle(batch.Records)
	for _, entry := range j.queue.Release(batch.Watermark) {
		if j.checker.Add(&entry); j.kept != nil {
			j.kept.Records = append(j.kept.Records, entry)
		}
	}
	j.checker.Advance(batch.Watermark)
	for ; j.closed < min(len(j.seconds), int(batch.Watermark/time.Second)); j.closed++ {
		j.onSecond(j.closed)
	}
}

func (j *judge) settle(ctx context.Context, cohort *agents.Cohort, runID string) (*result.Settling, error) {
	began := time.Now()
	j.recorder.Event(history.Record{Event: history.Settle}, 0, 0)
	judged := func(read func()) {
		// The watermark must pass the calls that have only just ended.
		time.Sleep(time.Millisecond)
		j.catchUp(false)
		j.mutex.Lock()
		defer j.mutex.Unlock()
		read()
	}
	plan := agents.Settling{Outage: 10 * time.Second}
	plan.Tested = func(invariant string) (extent agents.Extent) {
		judged(func() { extent = settling.Tested(j.checker, invariant) })
		return extent
	}
	plan.Unfinished = func(context.Context) (left agents.Leftovers, _ error) {
		judged(func() { left = settling.Leftovers(runID, j.checker) })
		return left, nil
	}
	coverage, err := cohort.Settle(ctx, plan)
	return new(settling.Covered(coverage, time.Since(began))), err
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
