package cohort

import (
	"context"
	"errors"
	"runtime"
	"syscall"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/load/record"
)

const (
	shipEvery = 200 * time.Millisecond
	// cutOffPatience is how long a cohort that was cut off keeps trying to report
	// its remaining calls, which may clear a task of suspicion.
	cutOffPatience = 5 * time.Second
)

// ship sends batches in order, each until it is stored. While it cannot, the
// watermark stands still and the judge withholds the permit.
func (in *incarnation) ship() {
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	go in.giveUpAfterClosing(ctx, giveUp)

	ticker := time.NewTicker(in.spaced(shipEvery, batchGap))
	defer ticker.Stop()
	cpu := newCPUMeter()
	next := protocol.Envelope{Source: in.plan.Source}
	for last, take := false, in.recorder.TakeWholeSeconds; ; {
		batch := take()
		in.observe(batch)
		next.Batch, next.Last, next.CPU = batch, last, cpu.share()
		if err := in.publish(ctx, &next); err != nil {
			// The judge will record a gap from the last watermark that it had.
			in.fail(err)
			in.recorder.Revoke()
			return
		}
		if last {
			return
		}
		in.recorder.Recycle(batch.Records)
		select {
		case <-in.closing:
			last, take = true, in.recorder.Take
		case <-ticker.C:
		}
	}
}

// giveUpAfterClosing bounds the wait for NATS once the agents are done. What is
// then left unsent, the judge records as a gap.
func (in *incarnation) giveUpAfterClosing(shipping context.Context, giveUp func()) {
	<-in.closing
	patience := judgePatience
	if in.cutOff.Err() != nil {
		patience = cutOffPatience
	}
	select {
	case <-shipping.Done():
	case <-time.After(patience):
		giveUp()
	}
}

func (in *incarnation) publish(ctx context.Context, envelope *protocol.Envelope) error {
	messages, err := protocol.Pack(in.channel, *envelope)
	if err != nil {
		return err
	}
	for _, message := range messages {
		for err := in.channel.Publish(ctx, message); err != nil && ctx.Err() == nil; err = in.channel.Publish(ctx, message) {
			if errors.Is(err, bus.ErrTooLarge) {
				return err
			}
			time.Sleep(in.spaced(renewEagerly, renewalGap))
		}
		envelope.Sequence++
	}
	return nil
}

func (in *incarnation) observe(batch record.Batch) {
	if in.host.Observe == nil {
		return
	}
	for _, second := range batch.Tallies {
		in.host.Observe(second.Tally)
	}
}

// cpuMeter tells how busy this process keeps the cores that it may use.
type cpuMeter struct {
	since time.Time
	used  time.Duration
	last  float64
}

func newCPUMeter() *cpuMeter { return &cpuMeter{since: time.Now(), used: cpuTime()} }

// share is measured over a second or more, since shorter readings are coarse.
func (m *cpuMeter) share() float64 {
	if elapsed := time.Since(m.since); elapsed >= time.Second {
		used := cpuTime()
		m.last = float64(used-m.used) / float64(elapsed) / float64(runtime.GOMAXPROCS(0))
		m.since, m.used = time.Now(), used
	}
	return m.last
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	// It fails only on a bad first argument.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
