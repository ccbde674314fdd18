package judge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/result"
)

const (
	tickEvery       = 100 * time.Millisecond
	checkpointEvery = 5 * time.Second
	// busPatience is how long the history stream may be out of reach.
	busPatience = time.Minute
	// maxAdded is the most records that the evidence is given at once. While the checker
	// is being saved, it copies the tasks of that many.
	maxAdded = 1 << 14
)

// read follows the stream until ctx ends or the record breaks. A batch goes from
// there past the roster to the merger and the meter. What the merger releases goes
// to the evidence, and each second that the meter closes goes to the monitor.
func (j *Judge) read(ctx context.Context) {
	tick := cmp.Or(j.config.Tick, tickEvery)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	checkpointed, reached := time.Now(), time.Now()
	for ctx.Err() == nil {
		err := j.catchUp(ctx, false)
		j.mutex.Lock()
		switch {
		case err == nil || errors.Is(err, bus.ErrCaughtUp):
			reached = time.Now()
			if err != nil {
				j.noteLosses(j.roster.listen(tick))
			}
			j.brake.fail(j.advance())
		case errors.Is(err, protocol.ErrUnreadable) || time.Since(reached) > busPatience:
			j.brake.fail(fmt.Errorf("the history stream on NATS: %w", err))
		}
		if len(j.committed) > 0 {
			_ = j.awaitCheckpoint()
		}
		if j.brake.broken == nil && j.committed == nil && time.Since(checkpointed) > cmp.Or(j.config.CheckpointEvery, checkpointEvery) {
			j.brake.fail(j.beginCheckpoint(ctx))
			checkpointed = time.Now()
		}
		broken := j.brake.broken != nil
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
		message, position, err := j.stream.Next(ctx, j.position)
		if err != nil {
			return err
		}
		envelope, err := protocol.Unpack(message, j.inbox)
		if err != nil {
			return err
		}
		j.mutex.Lock()
		if given := j.roster.receive(&envelope, j.merger.released, replaying); !given.repeat {
			if given.hole != nil {
				j.noteLosses([]loss{*given.hole})
			}
			j.merger.add(&envelope, given)
			j.meter.add(&envelope)
		}
		j.position, j.inbox = position, envelope.Records
		j.mutex.Unlock()
	}
	return nil
}

func (j *Judge) noteLosses(losses []loss) {
	for _, lost := range losses {
		from, to := j.merger.addGap(lost.from.Truncate(time.Microsecond), roundUp(lost.to))
		loadStart := j.roster.standing().loadStart
		j.incidents.add(result.Incident{Kind: result.IncidentGap, Detail: lost.String(), Start: max(from-loadStart, 0).Seconds(), End: (to - loadStart).Seconds()})
	}
}

// advance passes on the records and the seconds that every cohort has reported.
func (j *Judge) advance() error {
	standing := j.roster.standing()
	err := j.release(j.merger.watermark(standing.watermark))
	reported := j.merger.released - standing.loadStart
	if standing.stopping {
		reported = min(reported, standing.reached)
	}
	for err == nil && standing.started && j.meter.canClose(reported) {
		err = j.closeSecond()
	}
	return err
}

func (j *Judge) release(watermark time.Duration) error {
	due := j.merger.release(watermark)
	j.incidents.watchRecovery(due)
	for ; len(due) > maxAdded; due = due[maxAdded:] {
		if err := j.evidence.Add(due[:maxAdded], due[maxAdded].Start); err != nil {
			return err
		}
	}
	return j.evidence.Add(due, watermark)
}

func (j *Judge) closeSecond() error {
	second, err := j.meter.closeSecond(j.evidence.Checker().Stats(), j.config.TargetMemory())
	inGap := j.roster.standing().loadStart+second.At < j.merger.gapEnd
	return errors.Join(err, j.monitor.observe(second, inGap, j.meter.lastError))
}

// endLoad passes on the measurements that are left, as one last second.
func (j *Judge) endLoad() error {
	if j.meter.ended {
		return nil
	}
	loaded, _, _ := j.Elapsed()
	j.roster.stop()
	j.incidents.noteRecoveries()
	if !j.meter.endLoad(loaded) {
		return nil
	}
	return j.closeSecond()
}
