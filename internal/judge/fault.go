package judge

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/jobs"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Begun reports whether the fault has been begun before.
func (j *Judge) Begun(fault faults.Planned) bool {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.incidents.begun(fault)
}

// excuses reports whether a target may fail its calls under the fault. It must go on
// answering beside a long transaction, however slowly.
func excuses(fault faults.Planned) bool { return fault.Kind != faults.LongTransaction }

// BeginFault records a fault, durably, before it is injected, and puts a network
// fault in force. It reports false if that fault has been begun before.
func (j *Judge) BeginFault(ctx context.Context, fault faults.Planned) (bool, error) {
	elapsed, _, _ := j.Elapsed()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.incidents.begun(fault) {
		return false, nil
	}
	if excuses(fault) && !slices.ContainsFunc(j.incidents.inForce(), excuses) {
		j.monitor.health.Excuse(elapsed, fabric.Unbounded)
	}
	j.incidents.beginFault(fault, elapsed)
	j.recordFaults()
	if err := cmp.Or(j.checkpoint(ctx), j.brake.broken); err != nil {
		return false, err
	}
	if fault.ByCohorts() {
		j.roster.addFault(fault)
		protocol.Nudge(j.config.Channel)
	}
	return true, nil
}

// EventOf returns what a kind of fault is in a history, if anything.
func EventOf(kind faults.Kind, restarts bool) history.Event {
	switch {
	case kind == faults.LongTransaction:
		// It slows a target down, and excuses nothing.
		return history.NoEvent
	case kind == faults.Clock:
		return history.Clock
	case kind == faults.Kill, kind == faults.Restart, restarts:
		return history.Restart
	}
	return history.Fault
}

// recordFaults keeps one event open for all the faults in force: a restart if any of them is one.
// Clocks have events of their own, since they excuse other things. Their moves may add up.
func (j *Judge) recordFaults() {
	event := history.NoEvent
	var ahead, behind time.Duration
	for _, fault := range j.incidents.inForce() {
		switch own := EventOf(fault.Kind, fault.Restarts); {
		case fault.OnConsumer():
			// A cohort records what it does to a consumer.
		case own == history.Clock:
			ahead, behind = ahead+max(fault.By, 0), behind+min(fault.By, 0)
		case own == history.Restart, event == history.NoEvent:
			event = own
		}
	}
	j.merger.setSkews(j.clock.Now(), ahead, behind)
	if event == history.NoEvent {
		j.merger.endEvent(j.clock.Now())
	} else {
		j.merger.beginEvent(event, j.clock.Now())
	}
}

// EndFault ends the lane's fault in force, if any, once heal has undone it and no
// cohort can still be under it.
func (j *Judge) EndFault(ctx context.Context, lane int, heal func(faults.Planned) error) error {
	elapsed, _, _ := j.Elapsed()
	j.mutex.Lock()
	fault := j.incidents.faults[lane]
	inForce := fault != nil && !fault.healed
	if inForce {
		fault.healing = j.clock.Now()
	}
	j.mutex.Unlock()
	if !inForce {
		return nil
	}

	var err error
	if fault.planned.OnConsumer() {
		// However short it is, every cohort must have heard of it.
		protocol.Nudge(j.config.Channel)
		err = j.await(ctx, func() bool { return j.roster.allHeardSince(fault.healing) })
		j.roster.removeFault(lane)
	} else if fault.planned.OnNetwork() {
		j.roster.removeFault(lane)
		lifted := j.clock.Now()
		protocol.Nudge(j.config.Channel)
		err = j.await(ctx, func() bool { return j.roster.allHeardSince(lifted) })
	} else {
		err = heal(fault.planned)
	}
	if err != nil {
		return err
	}
	healed, _, _ := j.Elapsed()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.incidents.endFault(fault, elapsed)
	if j.recordFaults(); excuses(fault.planned) && !slices.ContainsFunc(j.incidents.inForce(), excuses) {
		j.monitor.health.Excuse(elapsed, healed)
	}
	return nil
}

// NoteStarved records that the machine has just kept the started target from running.
func (j *Judge) NoteStarved(length time.Duration) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	// A process that a fault has stopped looks starved too.
	if j.merger.open == nil || j.merger.open.event == history.Settle {
		now := roundUp(j.clock.Now())
		j.merger.queue.Add(history.Record{Event: history.Starve, Start: max(roundUp(now-length), j.merger.released), End: now})
	}
}

// unstruck names the kinds of fault that were due on a library's consumer, and that no cohort recorded.
func (j *Judge) unstruck(found *result.Result) (doubts []string) {
	for _, kind := range []faults.Kind{faults.Kill, faults.Pause, faults.Clock} {
		due := slices.ContainsFunc(j.config.Scenario.Faults, func(f faults.Fault) bool { return f.Kind == kind && f.Process == faults.Consumer })
		if found.Library != nil && due && found.IncidentTotals[string(kind)] > 0 &&
			!slices.ContainsFunc(found.Library.Effects, func(e jobs.Effect) bool { return e.Cause == string(kind) }) {
			doubts = append(doubts, "no consumer was ready for its "+string(kind)+": run for longer")
		}
	}
	return doubts
}
