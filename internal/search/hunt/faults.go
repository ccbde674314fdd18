package hunt

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/units"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// faultTactics has the scenario's own faults, and then those that the target allows.
func faultTactics(base *scenario.Scenario) []tactic {
	list := ownTactics(base)
	for _, general := range clusterTactics(base) {
		// The scenario's own knows better how long this cluster needs.
		if !slices.ContainsFunc(list, func(own tactic) bool { return own.name == general.name }) {
			list = append(list, general)
		}
	}
	reference := base.Target.IsReference()
	if reference || len(base.Target.Start) > 0 {
		list = append(list, withFault(lasting(faults.Kill, 0)), tactic{"restart", restartUnderLeases}, withFault(lasting(faults.Pause, 1.25)))
	}
	if reference || len(base.Target.URL) > 0 {
		delay := lasting(faults.Delay, 1)
		delay.Delay = scenario.Span{Leases: 0.2}
		list = append(list, withFault(lasting(faults.LostReply, 0.25)), withFault(delay),
			withFault(lasting(faults.Reset, 0.25)), withFault(lasting(faults.Partition, 1.25)))
	}
	if base.Target.Allows(faults.KillConnections) {
		list = append(list, withFault(lasting(faults.KillConnections, 0.5)))
	}
	if base.Target.Allows(faults.LongTransaction) {
		list = append(list, withFault(lasting(faults.LongTransaction, 2)))
	}
	return append(list, clockTactics(base)...)
}

// ownTactics tries each of the scenario's faults alone, and all together if they may overlap.
// A command that overlaps may depend on another fault, as a promotion does on a kill.
func ownTactics(base *scenario.Scenario) (list []tactic) {
	overlaps := base.Overlap
	for _, fault := range base.Faults {
		if overlaps = overlaps || fault.Overlap; !fault.Overlap || fault.Kind != faults.Command {
			list = append(list, withFault(fault))
		}
	}
	if !overlaps || len(base.Faults) < 2 {
		return list
	}
	together, lease := slices.Clone(base.Faults), time.Duration(base.Lease)
	var last time.Duration
	for i, fault := range together {
		together[i].At = cmp.Or(fault.At, fault.Every, scenario.Span{Leases: 1})
		last = max(last, together[i].At.Of(lease)+fault.For.Of(lease))
	}
	// The calm after them has room for each that must wait its turn.
	period := scenario.Span{Fixed: last, Leases: float64(trialLeases + len(together))}
	for i := range together {
		together[i].Every = period
	}
	if last > mostLeasesTogether*lease {
		return list
	}
	return append(list, tactic{"all faults", func(s *scenario.Scenario) { s.Faults, s.Duration = slices.Clone(together), period }})
}

// mostLeasesTogether keeps a scenario whose faults are far apart from using up the hunt's time.
const mostLeasesTogether = 30

// election is about how long a cluster takes to miss a node and to replace it.
const election = 3 * time.Second

// clusterTactics aims at the leader if the scenario can tell which that is. Each fault
// lasts until a successor has seen a lease through.
func clusterTactics(base *scenario.Scenario) (list []tactic) {
	if len(base.Target.Start) < 2 {
		return nil
	}
	leader := base.Target.Leader
	for _, fault := range base.Faults {
		if len(leader) == 0 {
			leader = fault.Leader
		}
	}
	aimed := func(kind faults.Kind, direction faults.Direction) scenario.Fault {
		fault := lasting(kind, 1.25)
		if fault.For.Fixed, fault.Direction = election, direction; len(leader) > 0 {
			fault.Process = faults.Leader
		}
		if len(base.Target.Leader) == 0 {
			fault.Leader = leader
		}
		return fault
	}
	isolates := faults.Possible(aimed(faults.Isolate, ""), base.Target.Start) == nil
	if isolates {
		list = append(list, withFault(aimed(faults.Isolate, "")))
	}
	if len(leader) > 0 {
		list = append(list, withFault(aimed(faults.Pause, "")), withFault(aimed(faults.Kill, "")))
	}
	if isolates {
		list = append(list, withFault(aimed(faults.Isolate, faults.In)), withFault(aimed(faults.Isolate, faults.Out)),
			withOverlap(aimed(faults.Isolate, ""), lasting(faults.Kill, 0)))
	}
	return append(list, withOverlap(aimed(faults.Pause, ""), lasting(faults.Kill, 0)))
}

// clockTactics moves the clock of each process that allows it, by more than a lease each way.
func clockTactics(base *scenario.Scenario) (list []tactic) {
	for _, process := range base.Processes() {
		for _, back := range []bool{false, true} {
			fault := lasting(faults.Clock, 1)
			fault.Process, fault.By = process.Name, units.Shift{Length: scenario.Span{Leases: 1.25}, Back: back}
			// A cluster's nodes are alike, so two tactics are enough for all that the run starts.
			if (len(list) < 2 || process.Name == faults.Consumer) && faults.Possible(fault, base.Processes()) == nil {
				list = append(list, withFault(fault))
			}
		}
	}
	return list
}

// withOverlap has a second fault strike in the middle of the first.
func withOverlap(first, second scenario.Fault) tactic {
	alone := withFault(first)
	return tactic{alone.name + " and " + string(second.Kind), func(s *scenario.Scenario) {
		alone.apply(s)
		timed, second := s.Faults[0], second
		second.At = scenario.Span{Fixed: timed.For.Fixed / 2, Leases: timed.At.Leases + timed.For.Leases/2}
		second.Every, second.Overlap = timed.Every, true
		s.Faults = append(s.Faults, second)
	}}
}

// nameOf tells a tactic from the others of its kind.
func nameOf(fault scenario.Fault) string {
	name := string(fault.Kind)
	switch {
	case fault.Direction == faults.In, fault.Direction == faults.Out:
		name += " " + string(fault.Direction)
	case fault.By.Back:
		name += " back"
	}
	if fault.Process == faults.Leader {
		name += " leader"
	}
	return name
}

func lasting(kind faults.Kind, leases float64) scenario.Fault {
	return scenario.Fault{Kind: kind, For: scenario.Span{Leases: leases}, Share: 1}
}

// withFault times a fault to find tasks in every state, and leaves calm enough for
// its damage to show. A trial that is made longer has the fault more often.
func withFault(fault scenario.Fault) tactic {
	fault.At = scenario.Span{Leases: 2}
	fault.Every = scenario.Span{Fixed: fault.For.Fixed, Leases: fault.For.Leases + trialLeases + 1}
	deposes := fault.Kind == faults.Isolate || fault.Process == faults.Leader
	if deposes {
		// A node that comes back may force another election, which is no calm.
		fault.Every.Fixed += 6 * election
	}
	return tactic{nameOf(fault), func(s *scenario.Scenario) {
		s.Faults, s.Duration = []scenario.Fault{fault}, fault.Every
		if deposes && !s.Target.IsLibrary() {
			// An old leader can harm only the leases that it knew, so they must be held until it is back.
			s.Work = scenario.Span{Fixed: 2 * fault.For.Fixed, Leases: 2 * fault.For.Leases}
			if lease := time.Duration(s.Lease); s.Work.Of(lease) < lease {
				s.Work = scenario.Span{Leases: 1}
			}
		}
	}}
}

// outlastsRestart is the shortest lease that is still live once a target is back.
const outlastsRestart = scenario.Duration(4 * time.Second)

// restartUnderLeases has holders come back to leases granted before a restart.
func restartUnderLeases(s *scenario.Scenario) {
	fault := lasting(faults.Restart, 0)
	fault.At, fault.Every = scenario.Span{Leases: 0.25}, scenario.Span{Leases: 1.5}
	s.Faults, s.Duration = []scenario.Fault{fault}, fault.Every
	s.Lease = max(s.Lease, outlastsRestart)
}
