// Package judge is the one place where a run's history comes together. It keeps
// the run clock, grants permits, merges the cohorts' batches by watermark, feeds
// the checker and the measurements, and checkpoints all of it in the run folder.
// It does not know what starts the cohorts, or what the target is.
package judge

import (
	"context"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/judge/health"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/result"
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
	Channel  bus.Channel
	Scenario *scenario.Scenario
	TakeOver bool
	Observer Observer
	// Tick and CheckpointEvery, if set, slow the judge's own pace, which makes a simulated week affordable.
	Tick, CheckpointEvery time.Duration
	// TargetMemory returns the resident bytes of a started target, or zero.
	TargetMemory func() uint64
	// OnViolation is called once, with the first witness. It must not block.
	OnViolation func(check.Witness)
	// OnIncident is told of gaps and outages as they are found.
	OnIncident func(kind, detail string)
	// UpgradeProfile, if set, lets the driver add what it did not yet learn when a
	// checkpoint of format 1 was written.
	UpgradeProfile func(context.Context, fabric.Profile) (fabric.Profile, error)
}

// Observer sees each second under load, and the findings up to it. It must not block.
type Observer interface {
	ObserveSecond(*latency.Second)
	ObserveReport(check.Report)
}

// Judge connects the parts that keep a run's state. It is safe for concurrent use.
type Judge struct {
	config Config
	terms  Terms
	clock  clock.Local
	roster *roster
	stream *bus.Stream

	// mutex guards everything below.
	mutex sync.Mutex
	// position is the last stream sequence taken in, and inbox room for the next batch's records.
	position  uint64
	inbox     []history.Record
	merger    *merger
	evidence  *evidence.Log
	meter     *meter
	monitor   *monitor
	incidents *incidents
	brake     *brake
	settling  *result.Settling
	// amnesia is set, and empty until it is known, once the target has been disturbed.
	amnesia  *result.Amnesia
	finished bool
	// committed is set from a checkpoint's beginning until its end has been received.
	committed chan error

	stopServing func()
	stopReading context.CancelFunc
	reading     sync.WaitGroup
}

// Start begins a new run's record.
func Start(ctx context.Context, config Config, terms Terms) (*Judge, error) {
	fresh := storedJudge{Taken: time.Since(terms.Header.Origin), Terms: storeTerms(terms), Health: new(health.New(terms.Profile, terms.Load.Poll)).Stored()}
	j, err := assemble(ctx, config, fresh, func(options evidence.Options) (*evidence.Log, error) {
		return evidence.Create(config.Dir, terms.Header, options)
	})
	if err != nil {
		return nil, err
	}
	return j, j.serve(ctx)
}

// assemble makes the judge's parts from their stored state, which is empty for a new run.
func assemble(ctx context.Context, config Config, saved storedJudge, openEvidence func(evidence.Options) (*evidence.Log, error)) (_ *Judge, err error) {
	j := &Judge{
		config: config, terms: saved.Terms.terms(), clock: clock.StartingAt(saved.Taken), position: saved.Position,
		incidents: saved.Incidents.incidents(config.OnIncident),
		settling:  (*result.Settling)(saved.Settling), amnesia: (*result.Amnesia)(saved.Amnesia),
	}
	j.roster = saved.Roster.roster(j.terms, func() time.Duration { return j.clock.Now() })
	j.brake = &brake{roster: j.roster, nudge: func() { protocol.Nudge(config.Channel) }, doubts: saved.Doubts, notes: saved.Notes, aborted: saved.Aborted}
	if j.merger, err = saved.Merger.merger(); err != nil {
		return nil, err
	}
	onWait := func(kind check.Wait, at, waited time.Duration) {
		j.meter.addWait(kind, at-j.roster.standing().loadStart, waited)
	}
	if j.evidence, err = openEvidence(evidence.Options{MaxBytes: int64(config.Scenario.MaxHistory), OnWait: onWait}); err != nil {
		return nil, err
	}
	if j.meter, err = saved.Meter.meter(config, j.terms); err != nil {
		return nil, err
	}
	j.monitor = &monitor{
		config: &j.config, evidence: j.evidence, gate: j.meter.gate, brake: j.brake, incidents: j.incidents,
		health: saved.Health.Health(), warned: saved.Warned, alerted: saved.Alerted,
	}
	j.stream, err = config.Channel.OpenStream(ctx, j.position)
	return j, err
}

func (j *Judge) serve(ctx context.Context) (err error) {
	if err := j.checkpoint(ctx); err != nil {
		return err
	}
	plan := protocol.Plan{Cohorts: j.terms.Cohorts, Scenario: j.config.Scenario.YAML(), Header: j.terms.Header, Profile: j.terms.Profile, TakeOver: j.config.TakeOver}
	renew := func(source history.Source, ready bool) protocol.Permit {
		permit, opened := j.roster.renew(source, ready)
		permit.Clock = j.clock.Home()
		if opened {
			protocol.Nudge(j.config.Channel)
		}
		return permit
	}
	if j.stopServing, err = protocol.ServeCohorts(j.config.Channel, plan, j.roster.join, renew); err != nil {
		return err
	}
	var reading context.Context
	reading, j.stopReading = context.WithCancel(context.Background())
	j.reading.Go(func() { j.read(reading) })
	return nil
}

// Broken says why nothing more can be recorded, or is nil.
func (j *Judge) Broken() error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.brake.broken
}

// Terms returns what was fixed when the run was prepared.
func (j *Judge) Terms() Terms { return j.terms }

// Stop ends the load early, for a reason that leaves the verdict open.
func (j *Judge) Stop(reason string) { j.decide(func() { j.brake.stop(reason) }) }

// Abort ends the run without settling. It can then no longer pass.
func (j *Judge) Abort(reason string) { j.decide(func() { j.brake.abort(reason) }) }

// Doubt keeps the run from passing.
func (j *Judge) Doubt(reason string) { j.decide(func() { j.brake.doubt(reason) }) }

// decide makes a change and stores it at once: the workflow acts on it, and will not ask again.
func (j *Judge) decide(change func()) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if change(); !j.finished && j.brake.broken == nil {
		// Its failure ends the run, so the caller need not be told.
		_ = j.checkpoint(context.Background())
	}
}

// Elapsed returns the time under load, whether the barrier is open, and whether
// the load is over.
func (j *Judge) Elapsed() (elapsed time.Duration, started, over bool) {
	standing, duration := j.roster.standing(), j.terms.Load.Duration()
	elapsed = standing.reached
	if standing.started && !standing.stopping {
		elapsed = max(j.clock.Now()-standing.loadStart, 0)
	}
	return min(elapsed, duration), standing.started, standing.stopping || elapsed >= duration
}

// await polls a condition on the judge's state, which changes once a tick.
func (j *Judge) await(ctx context.Context, reached func() bool) error {
	for {
		j.mutex.Lock()
		done, broken := reached(), j.brake.broken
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
	j.mutex.Lock()
	defer j.mutex.Unlock()
	_ = j.awaitCheckpoint()
}
