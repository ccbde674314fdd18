package scenario

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/spelling"
	"github.com/leasesoak/leasesoak/internal/sys/units"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

var faultKinds = []string{
	string(faults.Delay), string(faults.LostReply), string(faults.Reset), string(faults.Partition),
	string(faults.Kill), string(faults.Pause), string(faults.Restart), string(faults.Isolate), string(faults.Clock),
	string(faults.KillConnections), string(faults.LongTransaction), string(faults.Command), string(faults.Random),
}

var directions = []string{string(faults.Both), string(faults.In), string(faults.Out)}

// databaseDrivers has, for each fault in a database, the drivers that can ask for it.
var databaseDrivers = map[faults.Kind][]string{
	faults.KillConnections: {"postgres", "mysql", "redis"},
	faults.LongTransaction: {"postgres", "mysql"},
}

// Allows reports whether the target's driver can ask its database for that kind of fault.
func (t Target) Allows(kind faults.Kind) bool {
	return slices.Contains(databaseDrivers[kind], t.Driver)
}

// targetKeys are those that choose another target than the reference server.
var targetKeys = []string{"target.url", "target.command"}

func checkFaults(s *Scenario) *KeyError {
	for i, f := range s.Faults {
		key := join("faults", i)
		if f.Kind == "" {
			return wrong(key, "needs a kind: one of %s", strings.Join(faultKinds, ", "))
		}
		if _, err := spelling.Choose("kind", string(f.Kind), faultKinds); err != nil {
			return &KeyError{Key: key + ".kind", Err: err}
		}
		if _, err := spelling.Choose("direction", string(f.Direction), directions); f.Direction != "" && err != nil {
			return &KeyError{Key: key + ".direction", Err: err}
		}
		if mistake := cmp.Or(checkFaultKeys(f, key), checkFaultReach(f, key, s.Target), checkFaultVictim(f, key, s), checkFaultTimes(f, key, s)); mistake != nil {
			return mistake
		}
	}
	return nil
}

// checkFaultKeys refuses a key that the kind would ignore.
func checkFaultKeys(f Fault, key string) *KeyError {
	random := f.Kind == faults.Random
	switch {
	case f.Kind == faults.Command && len(f.Inject) == 0:
		return wrong(key, "a command fault needs inject, the command that causes it")
	case f.Kind != faults.Command && (len(f.Inject) > 0 || len(f.Heal) > 0 || f.Restarts):
		return wrong(key+".kind", "inject, heal and restarts belong to kind command, not %s", f.Kind)
	case f.Share <= 0 || f.Share > 1:
		return wrong(key+".share", "must be over 0 and at most 1, such as 0.25 or 25%%")
	case f.Share != 1 && !f.Kind.OnNetwork() && !random:
		return wrong(key+".share", "a %s fault affects every agent: remove it", f.Kind)
	case f.Process != "" && !f.Kind.OnProcess() && !random:
		return wrong(key+".process", "a %s fault affects no process: remove it", f.Kind)
	case f.Kind == faults.Clock && f.By.Length == Span{}:
		return wrong(key, "a clock fault needs by, how far the clock moves, such as 5s or -5s").given(key + ".by")
	case f.Kind != faults.Clock && (f.By != units.Shift{} || f.Drift):
		return wrong(key+".kind", "by and drift belong to kind clock, not %s", f.Kind)
	case f.Direction != "" && f.Kind != faults.Isolate:
		return wrong(key+".direction", "belongs to kind isolate, not %s", f.Kind)
	case f.Kind != faults.Delay && !random && f.Delay != Span{}:
		return wrong(key+".delay", "belongs to kind delay, not %s: use at for when a fault begins", f.Kind)
	case (f.Kind == faults.Delay || random) && f.Delay == Span{}:
		return wrong(key+".delay", "must be more than 0")
	}
	return nil
}

// checkFaultReach refuses a fault that has nothing to affect.
func checkFaultReach(f Fault, key string, t Target) *KeyError {
	hasNetwork := len(t.URL) > 0 || t.IsReference()
	switch {
	case f.Kind == faults.Isolate && len(t.Start) < 2:
		return wrong(key+".kind", "isolate cuts a process off from the others in target.start, so list two or more there; to cut the agents off, use kind partition").given(targetKeys...)
	case f.Kind == faults.Isolate && f.Process == faults.Consumer && t.IsLibrary():
		return wrong(key+".process", "a consumer has no peers: to cut it off from its broker, use kind partition")
	case f.Kind == faults.Clock && t.IsReference():
		return wrong(key+".kind", "the reference server is a Go program, whose clock libfaketime cannot move: start another server in target.start").given(targetKeys...)
	case f.Kind.OnDatabase() && !t.Allows(f.Kind):
		return wrong(key+".kind", "%s needs one of the drivers %s, and the target's is %s", f.Kind, strings.Join(databaseDrivers[f.Kind], ", "), t.Driver).given(targetKeys...)
	case f.Kind.OnProcess() && !t.hasProcesses():
		return wrong(key+".kind", "%s needs a process that the run started: add target.start, or use kind command", f.Kind).given(targetKeys...)
	case f.Kind.OnNetwork() && !hasNetwork, f.Kind == faults.Random && !hasNetwork && !t.hasProcesses():
		return wrong(key+".kind", "%s needs connections to affect, and the target has no URL", f.Kind).given(targetKeys...)
	}
	return nil
}

// checkFaultVictim refuses a process that cannot be found.
func checkFaultVictim(f Fault, key string, s *Scenario) *KeyError {
	t := s.Target
	switch aims := f.AimsAtLeader(t.Start); {
	case aims && len(t.Start) == 0:
		return wrong(key+".process", "the leader is one of the processes in target.start, and there are none").given(targetKeys...)
	case aims && len(s.LeaderCommand(f)) == 0:
		return wrong(key+".process", "needs target.leader, a command that prints the name of the process that leads, as in `leader: ./leader.sh`")
	case aims:
		return nil
	case len(f.Leader) > 0:
		return wrong(key+".leader", "picks the process for `process: leader`, and the fault names another: remove one of them")
	}
	var names []string
	for _, process := range t.Start {
		names = append(names, process.Name)
	}
	if t.IsReference() {
		names = []string{"reference"}
	}
	if t.IsLibrary() {
		names = append(names, faults.Consumer)
	}
	if f.Process == "" || slices.Contains(names, f.Process) {
		return nil
	}
	return wrong(key+".process", "%q is not among the processes that the run starts, which are %q", f.Process, names)
}

func checkFaultTimes(f Fault, key string, s *Scenario) *KeyError {
	lease := time.Duration(s.Lease)
	first, every := f.At.Of(lease), f.Every.Of(lease)
	if first == 0 {
		// The seed moves each time by up to a quarter of the interval.
		first = every - every/4
	}
	switch needed := first + f.For.Of(lease) + lease; {
	case f.For == Span{} && f.Kind != faults.Kill && f.Kind != faults.Restart && f.Kind != faults.KillConnections && !f.Restarts:
		return wrong(key+".for", "must be more than 0")
	case needed > s.Duration.Of(lease):
		return wrong(key, "would never begin, since a fault must end a lease before the load does: the duration is %s, and it needs %s or more",
			s.Duration, Duration(needed)).given(key+".at", key+".every", key+".for", "duration", "lease")
	case every > 0 && f.For.Of(lease) >= every:
		return wrong(key+".for", "%s is not under every (%s), so the fault would never heal", f.For, f.Every).given(key+".every", "lease")
	}
	return nil
}

// CheckMachine names the first fault that this machine cannot carry out.
func (s *Scenario) CheckMachine() error {
	for i, f := range s.Faults {
		if err := faults.Possible(f, s.Processes()); err != nil {
			return errors.New(s.Locate(join("faults", i) + ": " + err.Error()))
		}
	}
	return nil
}
