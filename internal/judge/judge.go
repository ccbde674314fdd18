// Package judge is the one place where a run's history comes together. It keeps
// the run clock, grants permits, merges the cohorts' batches by watermark, feeds
// the checker and the measurements, and checkpoints all of it in the run folder.
// It does not know what starts the cohorts, or what the target is.
package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/judge/gate"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/report/metrics"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Terms are fixed when a run is prepared.
type Terms struct {
	Header           history.Header
	Profile          fabric.Profile
	Load             agents.Load
	Cohorts, Workers int
}

// Config is what the judge's process provides, each time that it starts.
type Config struct {
	Dir      string
	Run      bus.Run
	Scenario *scenario.Scenario
	TakeOver bool
	// Metrics may be nil.
	Metrics *metrics.Metrics
	// TargetMemory returns the resident bytes of a started target, or zero.
	TargetMemory func() uint64
	// OnViolation is called once, with the first witness. It must not block.
	OnViolation func(check.Witness)
	// OnIncident is told of gaps and outages as they are found.
	OnIncident func(kind, detail string)
}

// Judge is safe for concurrent use.
type Judge struct {
	config Config
	clock  clock.Local
	roster *roster
	stream *bus.Stream

	// mutex guards everything below.
	mutex sync.Mutex
	state
	evidence *evidence.Log
	gate     *gate.Gate
	timeline *timeline.Timeline
	log      *timeline.Log
	queue    record.Queue
	inbox    []history.Record
	latest   latency.Second
	// broken is why nothing more can be recorded.
	broken   error
	finished bool

	stopServing func()
	stopReading context.CancelFunc
	reading     sync.WaitGroup
}

const (
	tickEvery       = 100 * time.Millisecond
	checkpointEvery = 5 * time.Second
	// busPatience is how long the history stream may be out of reach.
	busPatience = time.Minute
)

// Start begins a new run's record.
func Start(ctx context.Context, config Config, terms Terms) (*Judge, error) {
	j := &Judge{config: config, clock: clock.StartingAt(time.Since(terms.Header.Origin)), state: newState(terms)}
	var err error
	if j.evidence, err = evidence.Create(config.Dir, terms.Header, j.evidenceOptions()); err != nil {
		return nil, err
	}
	if err := j.open(ctx); err != nil {
		return nil, err
	}
	return j, j.serve(ctx)
}

func (j *Judge) evidenceOptions() evidence.Options {
	return evidence.Options{MaxBytes: int64(j.config.Scenario.MaxHistory), OnReclaim: j.noteReclaim}
}

func (j *Judge) open(ctx context.Context) (err error) {
	j.roster = &roster{now: func() time.Duration { return j.clock.Now() }, cohorts: j.Cohorts, timeout: j.Load.Timeout, roll: j.Roll}
	if err := j.openMeasurements(); err != nil {
		return err
	}
	j.stream, err = j.config.Run.OpenStream(ctx, j.Position)
	return err
}

func (j *Judge) serve(ctx context.Context) (err error) {
	if err := j.checkpoint(ctx); err != nil {
		return err
	}
	plan := bus.Plan{Cohorts: j.Cohorts, Scenario: j.config.Scenario.YAML(), Header: j.Header, Profile: j.Profile, TakeOver: j.config.TakeOver}
	renew := func(renewal bus.Renewal) bus.Permit {
		permit, opened := j.roster.renew(renewal)
		if opened {
			j.config.Run.Nudge()
		}
		return permit
	}
	if j.stopServing, err = j.config.Run.ServeCohorts(plan, j.roster.join, renew); err != nil {
		return err
	}
	var reading context.Context
	reading, j.stopReading = context.WithCancel(context.Background())
	j.reading.Go(func() { j.read(reading) })
	return nil
}

// read follows the stream until ctx ends or the record breaks.
func (j *Judge) read(ctx context.Context) {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	checkpointed, reached := time.Now(), time.Now()
	for ctx.Err() == nil {
		err := j.catchUp(ctx, false)
		j.mutex.Lock()
		switch {
		case err == nil || errors.Is(err, bus.ErrCaughtUp):
			reached = time.Now()
			if err != nil {
				j.noteLosses(j.roster.listen(tickEvery, j.Header.Guarantees.Lifetime()))
			}
			j.fail(j.release())
		case errors.Is(err, bus.ErrUnreadable) || time.Since(reached) > busPatience:
			j.fail(fmt.Errorf("the history stream on NATS: %w", err))
		}
		if j.broken == nil && time.Since(checkpointed) > checkpointEvery {
			j.fail(j.checkpoint(ctx))
			checkpointed = time.Now()
		}
		broken := j.broken != nil
		j.mutex.Unlock()
		if broken {
			return
		}
		if err != nil {
			<-ticker.C
		}
	}
}

// catchUp takes in batches for up to a tick. It returns nil if more are waiting.
func (j *Judge) catchUp(ctx context.Context, replaying bool) error {
	for began := time.Now(); time.Since(began) < tickEvery; {
		// Only this goroutine changes the position.
		envelope, position, err := j.stream.Next(ctx, j.Position, j.inbox)
		if err != nil {
			return err
		}
		j.mutex.Lock()
		j.accept(&envelope, replaying)
		j.Position, j.inbox = position, envelope.Records
		j.mutex.Unlock()
	}
	return nil
}

// fail ends the run if history can no longer be recorded: going on would drop it.
func (j *Judge) fail(err error) {
	if err != nil && j.broken == nil {
		j.broken = err
		j.abort("the history could not be recorded: " + err.Error())
	}
}

// Broken says why nothing more can be recorded, or is nil.
func (j *Judge) Broken() error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.broken
}

// Terms returns what was fixed when the run was prepared.
func (j *Judge) Terms() Terms { return j.state.Terms }

// Stop ends the load early, for a reason that leaves the verdict open.
func (j *Judge) Stop(reason string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.stop(reason)
	j.persist()
}

func (j *Judge) stop(reason string) {
	if standing := j.roster.standing(); !standing.stopping && standing.reached < j.Load.Duration() {
		j.Notes = append(j.Notes, fmt.Sprintf("the load was stopped after %v of %v: %s", standing.reached.Round(time.Second), j.Load.Duration().Round(time.Second), reason))
	}
	j.roster.stop()
	j.config.Run.Nudge()
}

// Abort ends the run without settling. It can then no longer pass.
func (j *Judge) Abort(reason string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.abort(reason)
	j.persist()
}

func (j *Judge) abort(reason string) {
	j.doubt(reason)
	j.Aborted = true
	j.roster.stop()
	j.config.Run.Nudge()
}

// Doubt keeps the run from passing.
func (j *Judge) Doubt(reason string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.doubt(reason)
	j.persist()
}

// maxDoubts keeps many cohorts with the same trouble from burying the first.
const maxDoubts = 5

func (j *Judge) doubt(reason string) {
	if len(j.Doubts) < maxDoubts && !slices.Contains(j.Doubts, reason) {
		j.Doubts = append(j.Doubts, reason)
	}
}

// Elapsed returns the time under load, whether the barrier is open, and whether
// the load is over.
func (j *Judge) Elapsed() (elapsed time.Duration, started, over bool) {
	standing := j.roster.standing()
	elapsed = standing.reached
	if standing.started && !standing.stopping {
		elapsed = max(j.clock.Now()-standing.loadStart, 0)
	}
	return min(elapsed, j.Load.Duration()), standing.started, standing.stopping || elapsed >= j.Load.Duration()
}

// await polls a condition on the judge's state, which changes once a tick.
func (j *Judge) await(ctx context.Context, reached func() bool) error {
	for {
		j.mutex.Lock()
		done, broken := reached(), j.broken
		j.mutex.Unlock()
		if done || broken != nil {
			return broken
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tickEvery / 5):
		}
	}
}

// Close stops judging and leaves the run folder as its last checkpoint has it.
func (j *Judge) Close() {
	j.stopServing()
	j.stopReading()
	j.reading.Wait()
}
