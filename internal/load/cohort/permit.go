package cohort

import (
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
)

const (
	renewEvery = 500 * time.Millisecond
	// renewEagerly is the pace while the agents are kept waiting.
	renewEagerly = 50 * time.Millisecond
	// renewalGap and batchGap are the least mean times between any two of a run's
	// renewals and batches, so that hundreds of cohorts do not swamp the judge.
	renewalGap, batchGap = 500 * time.Microsecond, 1500 * time.Microsecond
	// firstSyncs is how many round trips the first estimate of the clock rests on.
	firstSyncs = 8
	// judgePatience is how long a cohort waits for a permit, whether the judge
	// is away or cannot get the cohort's batches.
	judgePatience = 30 * time.Second
)

var errDismissed = errors.New("the judge has given this incarnation up")

// spaced lengthens the usual interval, if need be, until all cohorts together act only once per gap.
func (in *incarnation) spaced(usual, gap time.Duration) time.Duration {
	return max(usual, in.host.Pace, time.Duration(in.plan.Cohorts)*gap)
}

// renew makes one round trip, which sets the clock as well as the permit.
func (in *incarnation) renew(ready bool) (protocol.Permit, error) {
	var permit protocol.Permit
	err := in.follower.Sync(func() (now time.Duration, home clock.Home, err error) {
		permit, err = protocol.Renew(in.cutOff, in.channel, in.plan.Source, ready)
		if err == nil && permit.Dismissed {
			err = errDismissed
		}
		return permit.Now, permit.Clock, err
	})
	return permit, err
}

func (in *incarnation) synchronise() error {
	for range firstSyncs {
		if _, err := in.renew(false); err != nil {
			return err
		}
	}
	return nil
}

// keepPermit does what the judge's answers say, until the agents are done.
func (in *incarnation) keepPermit() {
	permitted := time.Now()
	for ready := in.ready; ; {
		pace := renewEagerly
		permit, err := in.renew(ready == nil)
		if err == nil {
			in.obey(permit, ready == nil)
		}
		if permit.Until > permit.Now {
			permitted, pace = time.Now(), renewEvery
		} else if errors.Is(err, errDismissed) || time.Since(permitted) > judgePatience {
			in.recorder.Revoke()
			in.cut()
			return
		}
		select {
		case <-in.closing:
			return
		case <-ready:
			ready = nil
		case <-in.listener.Nudges():
		case <-time.After(in.spaced(pace, renewalGap)):
		}
	}
}

func (in *incarnation) obey(permit protocol.Permit, ready bool) {
	// The proxy goes first: no call may start under a permit while a fault that
	// the permit has lifted is still in force.
	if in.proxy != nil {
		in.proxy.SetAll(permit.Faults)
	}
	for _, fault := range permit.Faults {
		if fault.OnConsumer() && fault.Index >= in.struck[fault.Lane] && len(in.strikes) < cap(in.strikes) {
			in.struck[fault.Lane] = fault.Index + 1
			in.strikes <- fault
		}
	}
	in.recorder.Permit(permit.Until)
	if permit.Stop {
		in.stop()
	}
	select {
	case <-in.started:
	default:
		if ready && permit.Started {
			in.time.Start = permit.LoadStart
			in.recorder.Measure(permit.LoadStart)
			close(in.started)
		}
	}
}
