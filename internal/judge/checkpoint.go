package judge

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/judge/health"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

const (
	checkpointName   = "checkpoint"
	checkpointFormat = 1
)

// state is the judge's own part of a checkpoint. Its field names, and those of
// the types in it, are part of the format.
type state struct {
	Terms
	// Position is the last stream sequence taken in, and Released the watermark
	// up to which records have been passed on.
	Position uint64
	Released time.Duration
	Roll     roll
	Open     *openEvent
	Strike   *strike

	// Seconds are those not yet reported by every cohort, from NextSecond on.
	Seconds    map[int]*latency.Second
	NextSecond int
	Total      latency.Tally
	CPUSeconds float64
	Log        timeline.Place
	Health     health.Health
	// Warned lists the kinds of call that have been reported as failing.
	Warned []fabric.Op

	Errors, WireFaults     record.Texts
	LastError              string
	ClockError, Unresolved time.Duration
	// Superseded counts calls that arrived after a gap had stood in for them.
	Superseded     uint64
	Incidents      []result.Incident
	IncidentTotals map[string]uint64
	Doubts, Notes  []string

	// Loaded is the time under load, once LoadClosed.
	Loaded                       time.Duration
	LoadClosed, Aborted, Alerted bool
	Settling                     *result.Settling
	// Amnesia is set, and empty until it is known, once the target has been disturbed.
	Amnesia *result.Amnesia
	// GapEnd is where the latest gap ends, on the run clock.
	GapEnd time.Duration
}

func newState(terms Terms) state {
	return state{
		Terms:          terms,
		Roll:           roll{Members: map[history.Source]*member{}, Joined: map[int]int{}},
		Seconds:        map[int]*latency.Second{},
		IncidentTotals: map[string]uint64{},
		Health:         health.New(terms.Profile, terms.Load.Poll),
	}
}

type checkpoint struct {
	Format int
	// Taken is the run clock's reading.
	Taken                             time.Duration
	State                             state
	Pending, Evidence, Gate, Timeline []byte
}

// checkpoint stores everything up to the position, and trims the stream behind it.
func (j *Judge) checkpoint(ctx context.Context) error {
	saved := checkpoint{Format: checkpointFormat, Taken: j.clock.Now(), Pending: history.AppendRecords(nil, j.queue.Waiting)}
	var evidenceErr, gateErr, timelineErr error
	saved.Evidence, evidenceErr = j.evidence.Checkpoint()
	saved.Gate, gateErr = j.gate.MarshalBinary()
	saved.Timeline, timelineErr = j.timeline.MarshalBinary()
	if err := errors.Join(evidenceErr, gateErr, timelineErr); err != nil {
		return err
	}
	j.Roll, j.Log = j.roster.snapshot(), j.log.Place()
	saved.State = j.state
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(saved); err != nil {
		return err
	}
	if err := atomicfile.Write(filepath.Join(j.config.Dir, checkpointName), data.Bytes()); err != nil {
		return err
	}
	// If NATS is away, the next checkpoint trims for both.
	_ = j.stream.Trim(ctx, j.Position)
	return nil
}

// persist stores a decision at once: the workflow acts on it, and will not ask again.
func (j *Judge) persist() {
	if !j.finished && j.broken == nil {
		j.fail(j.checkpoint(context.Background()))
	}
}

// CanResume reports whether a judge has left a checkpoint in the folder.
func CanResume(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, checkpointName))
	return err == nil
}

// Resume carries a run on from its checkpoint and the batches stored since.
// Restarted says that the target went down and came up with this process.
func Resume(ctx context.Context, config Config, restarted bool) (*Judge, error) {
	j := &Judge{config: config}
	saved, err := j.restore(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot resume from %s: %w", filepath.Join(config.Dir, checkpointName), err)
	}
	// Nothing is released yet: a member may have joined, and the target may have
	// gone down, at any time since the checkpoint.
	for err == nil {
		err = j.catchUp(ctx, true)
	}
	if !errors.Is(err, bus.ErrCaughtUp) {
		return nil, err
	}

	// The wall clock may have been set back, but the new epoch must follow the old.
	epoch := max(time.Since(j.Header.Origin), saved.Taken)
	for i := range j.queue.Waiting {
		if j.queue.Waiting[i].Event == history.NoEvent {
			epoch = max(epoch, j.queue.Waiting[i].End)
		}
	}
	j.clock = clock.StartingAt(epoch)
	if restarted {
		from := max(saved.Taken.Truncate(time.Microsecond), j.Released)
		j.queue.Add(history.Record{Event: history.Restart, Start: from, End: epoch.Truncate(time.Microsecond) + time.Microsecond})
	}
	j.noteLosses(j.roster.loseAll(j.Header.Guarantees.Lifetime(), "the run was interrupted"))
	return j, j.serve(ctx)
}

func (j *Judge) restore(ctx context.Context) (*checkpoint, error) {
	data, err := os.ReadFile(filepath.Join(j.config.Dir, checkpointName))
	if err != nil {
		return nil, err
	}
	// Decoding leaves alone the maps that were stored empty.
	saved := &checkpoint{State: newState(Terms{})}
	saved.State.Health = health.Health{}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(saved); err != nil {
		return nil, err
	}
	if saved.Format != checkpointFormat {
		return nil, fmt.Errorf("it has format %d, and this leasesoak reads %d", saved.Format, checkpointFormat)
	}
	j.state, j.clock = saved.State, clock.StartingAt(saved.Taken)
	if j.queue.Waiting, err = history.DecodeRecords(saved.Pending, nil); err != nil {
		return nil, err
	}
	if j.evidence, err = evidence.Resume(j.config.Dir, saved.Evidence, j.evidenceOptions()); err != nil {
		return nil, err
	}
	if err := j.open(ctx); err != nil {
		return nil, err
	}
	return saved, errors.Join(j.gate.UnmarshalBinary(saved.Gate), j.timeline.UnmarshalBinary(saved.Timeline))
}

// Flush returns once every call made so far can be read from the run folder.
func (j *Judge) Flush(ctx context.Context) error {
	if err := j.awaitNow(ctx); err != nil {
		return err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.checkpoint(ctx)
}
