package judge

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// incidents lists the run's faults, gaps and outages, and times the recovery from each fault.
type incidents struct {
	// notify may be nil.
	notify func(kind, detail string)
	listed []result.Incident
	totals map[string]uint64
	fault  *injectedFault
}

// injectedFault is the latest fault, from its injection until the target has recovered.
type injectedFault struct {
	planned faults.Planned
	// incident is its place in the list, or -1.
	incident int
	// healing is when healing began, on the run clock, and healed says that it is done.
	healing time.Duration
	healed  bool
	// working is the end of the first answered call since the last error.
	working time.Duration
}

const (
	// maxIncidents is how many are listed; all are counted.
	maxIncidents = 500
	// steadyFor is how long calls must go without error for the target to have recovered.
	steadyFor = 500 * time.Millisecond
)

// add returns the incident's place in the list, or -1.
func (n *incidents) add(incident result.Incident) int {
	n.totals[incident.Kind]++
	if n.notify != nil {
		n.notify(incident.Kind, incident.Detail)
	}
	if len(n.listed) == maxIncidents {
		return -1
	}
	n.listed = append(n.listed, incident)
	return len(n.listed) - 1
}

func (n *incidents) beginFault(fault faults.Planned, elapsed time.Duration) {
	n.noteRecovery()
	incident := result.Incident{Kind: string(fault.Kind), Detail: fault.String(), Start: elapsed.Seconds(), End: elapsed.Seconds()}
	n.fault = &injectedFault{planned: fault, incident: n.add(incident)}
}

func (n *incidents) endFault(fault *injectedFault, elapsed time.Duration) {
	if fault.healed = true; fault.incident >= 0 {
		n.listed[fault.incident].End = elapsed.Seconds()
	}
}

func (n *incidents) watchRecovery(records []history.Record) {
	fault := n.fault
	if fault == nil || fault.healing == 0 || fault.incident < 0 || n.listed[fault.incident].Recovery != nil {
		return
	}
	for i := range records {
		switch call := &records[i]; {
		case call.Event != history.NoEvent || call.Start < fault.healing:
		case call.Outcome == fabric.Failed || call.Outcome == fabric.Unknown:
			fault.working = 0
		case fault.working == 0:
			fault.working = call.End
		case call.Start > fault.working+steadyFor:
			n.noteRecovery()
			return
		}
	}
}

func (n *incidents) noteRecovery() {
	if fault := n.fault; fault != nil && fault.incident >= 0 && fault.working > 0 {
		n.listed[fault.incident].Recovery = new((fault.working - fault.healing).Seconds())
	}
}
