package hunt

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// faultTactics has the scenario's own faults, and then those that the target allows.
func faultTactics(base *scenario.Scenario) []tactic {
	var list []tactic
	for _, fault := range base.Faults {
		list = append(list, withFault(fault))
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
	return list
}

func lasting(kind faults.Kind, leases float64) scenario.Fault {
	return scenario.Fault{Kind: kind, For: scenario.Span{Leases: leases}, Share: 1}
}

// withFault times a fault to find tasks in every state, and leaves calm enough for
// its damage to show. A trial that is made longer has the fault more often.
func withFault(fault scenario.Fault) tactic {
	fault.At = scenario.Span{Leases: 2}
	fault.Every = scenario.Span{Fixed: fault.For.Fixed, Leases: fault.For.Leases + trialLeases + 1}
	return tactic{string(fault.Kind), func(s *scenario.Scenario) {
		s.Faults, s.Duration = []scenario.Fault{fault}, fault.Every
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
