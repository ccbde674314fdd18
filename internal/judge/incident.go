package judge

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// maxIncidents is how many are listed; all are counted.
const maxIncidents = 500

// noteIncident returns the incident's place in the list, or -1.
func (j *Judge) noteIncident(incident result.Incident) int {
	j.IncidentTotals[incident.Kind]++
	if j.config.OnIncident != nil {
		j.config.OnIncident(incident.Kind, incident.Detail)
	}
	if len(j.Incidents) == maxIncidents {
		return -1
	}
	j.Incidents = append(j.Incidents, incident)
	return len(j.Incidents) - 1
}

// strike is a fault from its injection until the target has recovered.
type strike struct {
	Fault    faults.Planned
	Incident int
	// Healing is when healing began, on the run clock, and Healed that it is done.
	Healing time.Duration
	Healed  bool
	// Working is the end of the first answered call since the last error.
	Working time.Duration
}

// steadyFor is how long calls must go without error for the target to have recovered.
const steadyFor = 500 * time.Millisecond

// BeginFault records a fault, durably, before it is injected, and puts a network
// fault in force. It reports false if that fault has been begun before.
func (j *Judge) BeginFault(ctx context.Context, fault faults.Planned) (bool, error) {
	elapsed, _, _ := j.Elapsed()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.Strike != nil && j.Strike.Fault.Index == fault.Index {
		return false, nil
	}
	j.noteRecovery()
	event := history.Fault
	if fault.Restarts {
		event = history.Restart
	}
	j.beginEvent(event)
	incident := result.Incident{Kind: string(fault.Kind), Detail: fault.String(), Start: elapsed.Seconds(), End: elapsed.Seconds()}
	j.Strike = &strike{Fault: fault, Incident: j.noteIncident(incident)}
	j.Health.Excuse(elapsed, fabric.Unbounded)
	if j.fail(j.checkpoint(ctx)); j.broken != nil {
		return false, j.broken
	}
	if fault.OnNetwork() {
		j.roster.setFault(&fault)
		j.config.Run.Nudge()
	}
	return true, nil
}

// EndFault ends the fault in force, if any, once heal has undone it and no
// cohort can still be under it.
func (j *Judge) EndFault(ctx context.Context, heal func(faults.Planned) error) error {
	elapsed, _, _ := j.Elapsed()
	j.mutex.Lock()
	current, healing := j.Strike, j.clock.Now()
	unhealed := current != nil && !current.Healed
	if unhealed {
		current.Healing = healing
	}
	j.mutex.Unlock()
	if !unhealed {
		return nil
	}

	var err error
	if current.Fault.OnNetwork() {
		j.roster.setFault(nil)
		lifted := j.clock.Now()
		j.config.Run.Nudge()
		err = j.await(ctx, func() bool { return j.roster.allHeardSince(lifted) })
	} else {
		err = heal(current.Fault)
	}
	if err != nil {
		return err
	}
	healed, _, _ := j.Elapsed()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.endEvent()
	current.Healed = true
	j.Health.Excuse(elapsed, healed)
	if current.Incident >= 0 {
		j.Incidents[current.Incident].End = elapsed.Seconds()
	}
	return nil
}

func (j *Judge) watchRecovery(records []history.Record) {
	current := j.Strike
	if current == nil || current.Healing == 0 || current.Incident < 0 || j.Incidents[current.Incident].Recovery != nil {
		return
	}
	for i := range records {
		switch call := &records[i]; {
		case call.Event != history.NoEvent || call.Start < current.Healing:
		case call.Outcome == fabric.Failed || call.Outcome == fabric.Unknown:
			current.Working = 0
		case current.Working == 0:
			current.Working = call.End
		case call.Start > current.Working+steadyFor:
			j.noteRecovery()
			return
		}
	}
}

func (j *Judge) noteRecovery() {
	if current := j.Strike; current != nil && current.Incident >= 0 && current.Working > 0 {
		j.Incidents[current.Incident].Recovery = new((current.Working - current.Healing).Seconds())
	}
}
