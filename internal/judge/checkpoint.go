package judge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
	"github.com/leasesoak/leasesoak/internal/sys/versioned"
)

const checkpointName = "checkpoint"

// checkpoint stores everything up to the position, and trims the stream behind it. A failure ends the run.
func (j *Judge) checkpoint(ctx context.Context) error {
	if err := j.beginCheckpoint(ctx); err != nil {
		j.brake.fail(err)
		return err
	}
	return j.awaitCheckpoint()
}

// beginCheckpoint is [Judge.checkpoint] without the wait for the disk and for NATS.
// The checker is no part of it: a resume works that out again from the history.
func (j *Judge) beginCheckpoint(ctx context.Context) error {
	if err := j.awaitCheckpoint(); err != nil {
		return err
	}
	place, evidenceErr := j.evidence.Checkpoint()
	measured, meterErr := j.meter.stored()
	if err := errors.Join(evidenceErr, meterErr); err != nil {
		return err
	}
	line, err := versioned.Encode(storedJudge{
		Format: checkpointFormat, Taken: j.clock.Now(), Position: j.position, Terms: storeTerms(j.terms),
		Roster: j.roster.stored(), Merger: j.merger.stored(), Meter: measured, Incidents: j.incidents.stored(),
		Health: j.monitor.health.Stored(), Warned: j.monitor.warned, Alerted: j.monitor.alerted,
		Doubts: j.brake.doubts, Notes: j.brake.notes, Aborted: j.brake.aborted,
		Settling: (*storedSettling)(j.settling), Amnesia: (*storedAmnesia)(j.amnesia),
	}, nil)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	committed, position := make(chan error, 1), j.position
	j.committed = committed
	go func() {
		evidenceState, err := place.Commit()
		if err == nil {
			err = atomicfile.Write(filepath.Join(j.config.Dir, checkpointName), append(line, evidenceState...))
		}
		if err == nil {
			// If NATS is away, the next checkpoint trims for both.
			_ = j.stream.Trim(ctx, position)
		}
		committed <- err
	}()
	return nil
}

// awaitCheckpoint returns how the checkpoint that is being written ends, if there is one. A failure ends the run.
func (j *Judge) awaitCheckpoint() (err error) {
	if j.committed != nil {
		err, j.committed = <-j.committed, nil
	}
	// After a failed sync, a later one may succeed although bytes were lost.
	j.brake.fail(err)
	return err
}

// CanResume reports whether a judge has left a checkpoint in the folder.
func CanResume(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, checkpointName))
	return err == nil
}

// Resume carries a run on from its checkpoint and the batches stored since.
// Restarted says that the target went down and came up with this process.
func Resume(ctx context.Context, config Config, restarted bool) (*Judge, error) {
	j, taken, err := restore(ctx, config)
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

	// The wall clock may have been set back, but the run clock must not go back.
	now := max(time.Since(j.terms.Header.Origin), taken, j.merger.lastCallEnd())
	j.clock = clock.StartingAt(now)
	if restarted {
		j.merger.queue.Add(history.Record{Event: history.Restart, Start: max(taken.Truncate(time.Microsecond), j.merger.released), End: roundUp(now)})
	}
	j.noteLosses(j.roster.loseAll("the run was interrupted"))
	// New cohorts would have to wait behind what has piled up.
	if err := j.advance(); err != nil {
		return nil, err
	}
	j.roster.awaitLost()
	return j, j.serve(ctx)
}

// restore returns the judge as its checkpoint has it, and when that was taken.
func restore(ctx context.Context, config Config) (*Judge, time.Duration, error) {
	data, err := os.ReadFile(filepath.Join(config.Dir, checkpointName))
	if err != nil {
		return nil, 0, err
	}
	var saved storedJudge
	var evidenceState []byte
	if versioned.IsGob(data) {
		saved, evidenceState, err = decodeV1(data)
		if err == nil && config.UpgradeProfile != nil {
			saved.Terms.Profile, err = config.UpgradeProfile(ctx, saved.Terms.Profile)
		}
	} else if evidenceState, err = versioned.Decode(data, 2, &saved); err != nil {
		evidenceState, err = versioned.Decode(data, checkpointFormat, &saved)
	}
	if err != nil {
		return nil, 0, err
	}
	j, err := assemble(ctx, config, saved, func(options evidence.Options) (*evidence.Log, error) {
		return evidence.Resume(config.Dir, evidenceState, options)
	})
	return j, saved.Taken, err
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
