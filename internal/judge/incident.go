package judge

import (
	"maps"
	"slices"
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
	// faults has the latest of each lane.
	faults map[int]*injectedFault
}

// injectedFault is a fault, from its injection until the target has recovered.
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

// latest returns each lane's fault, in the order of the lanes.
func (n *incidents) latest() (list []*injectedFault) {
	for _, lane := range slices.Sorted(maps.Keys(n.faults)) {
		list = append(list, n.faults[lane])
	}
	return list
}

func (n *incidents) inForce() (list []faults.Planned) {
	for _, fault := range n.latest() {
		if !fault.healed {
			list = append(list, fault.planned)
		}
	}
	return list
}

func (n *incidents) begun(fault faults.Planned) bool {
	latest := n.faults[fault.Lane]
	return latest != nil && latest.planned.Index == fault.Index
}

func (n *incidents) beginFault(fault faults.Planned, elapsed time.Duration) {
	n.noteRecoveries()
	incident := result.Incident{Kind: string(fault.Kind), Detail: fault.String(), Start: elapsed.Seconds(), End: elapsed.Seconds()}
	n.faults[fault.Lane] = &injectedFault{planned: fault, incident: n.add(incident)}
}

func (n *incidents) endFault(fault *injectedFault, elapsed time.Duration) {
	if fault.healed = true; fault.incident >= 0 {
		n.listed[fault.incident].End = elapsed.Seconds()
	}
}

func (n *incidents) watchRecovery(records []history.Record) {
	for _, fault := range n.faults {
		n.watchRecoveryFrom(fault, records)
	}
}

func (n *incidents) watchRecoveryFrom(fault *injectedFault, records []history.Record) {
	if fault.healing == 0 || fault.incident < 0 || n.listed[fault.incident].Recovery != nil {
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
			n.noteRecovery(fault)
			return
		}
	}
}

func (n *incidents) noteRecoveries() {
	for _, fault := range n.faults {
		n.noteRecovery(fault)
	}
}

func (n *incidents) noteRecovery(fault *injectedFault) {
	if fault.incident >= 0 && fault.working > 0 {
		n.listed[fault.incident].Recovery = new((fault.working - fault.healing).Seconds())
	}
}
