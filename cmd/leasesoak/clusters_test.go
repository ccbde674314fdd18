package main

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/result"
)

func hazardCount(found *result.Result, name string) uint64 {
	for _, hazard := range found.Hazards {
		if hazard.Name == name {
			return hazard.Count
		}
	}
	return 0
}

// redisPair is a master and its replica, to which a test adds its faults.
const redisPair = `agents: 12
lease: 1s
timeout: 1s
target:
  url: redis://127.0.0.1:16001
  leader: echo 16001
  start:
    - {name: master, command: 'redis-server --bind 127.0.0.1 --port 16001 --dir {dir} --appendonly yes --appendfsync always --repl-diskless-sync-delay 0', ready: '127.0.0.1:16001'}
    - {name: replica, command: 'redis-server --bind 127.0.0.1 --port 16002 --dir {dir} --replicaof 127.0.0.1 16001', ready: '127.0.0.1:16002'}
`

func newRedisPair(t *testing.T, faults string) *site {
	testenv.Program(t, "apt-get install faketime", "faketime")
	s := newSite(t, "redis-server")
	s.letRunsStartServers()
	s.writeForServers("pair.yaml", redisPair+"faults:\n"+faults)
	return s
}

func TestOverlappingFaultsOnARealServer(t *testing.T) {
	t.Parallel()
	s := newRedisPair(t, `
  - {kind: isolate, process: leader, at: 2s, for: 3s}
  - {kind: clock, process: leader, by: 2s, at: 3s, for: 1s, overlap: true}
  - {kind: kill_connections, at: 6s, for: 0}
`)
	// The client replaces an idle connection unnoticed, so claims block to be in flight at the kill.
	found := s.start("run", "pair.yaml", "--json", "--duration", "9s", "--set", "target.guarantees.request_lifetime=1s",
		"--set", "target.options.stream.wait=true", "--set", "mix.wait=1").exits(0).result()
	if len(found.Incidents) < 3 || found.Incidents[0].Detail != "isolate master (the leader) for 3s" || found.Incidents[1].Start > found.Incidents[0].End {
		t.Errorf("the faults were %+v", found.Incidents)
	}
	if hazardCount(found, fabric.HazardClockMoved) == 0 || found.Load.ErrorRate == 0 {
		t.Errorf("the step or the kill was not felt: %+v, %+v", found.Hazards, found.Answers)
	}
}

func TestAStepBreaksAPromiseOfAMonotonicClock(t *testing.T) {
	testenv.OnlyInFull(t, "the checker's cases have the same")
	s := newRedisPair(t, "  - {kind: clock, process: master, by: 2s, at: 3s}")
	found := s.start("run", "pair.yaml", "--json", "--duration", "6s", "--set", "target.guarantees.clock=monotonic").exits(1).result()
	if !slices.Contains(violated(found), "exclusive") || found.Witnesses[0].ExplainedBy != "clock: wall" {
		t.Errorf("%+v", found.Witnesses)
	}
}

func TestAFaultThatCannotWorkIsRefusedOrInconclusive(t *testing.T) {
	t.Parallel()
	s := newRedisPair(t, "  - {kind: clock, process: master, by: 2s, at: 1s}")
	s.start("run", "pair.yaml", "--set", "target.start.0.command=./leasesoak").exits(2, "pair.yaml:11: faults.0", "is a Go program")
	strangers := s.local("target.start.1.command=redis-server --bind 127.0.0.1 --port 16002 --dir {dir}")
	s.start("run", "pair.yaml", "--duration", "4s", "--set", strangers, "--set", "faults=[{kind: isolate, at: 1s}]").exits(3, "did not take hold")
}

func TestAResumedRunHealsEveryFaultInForce(t *testing.T) {
	testenv.OnlyInFull(t, "it takes most of a minute")
	s := newRedisPair(t, `
  - {kind: isolate, process: replica, at: 1s, for: 30s}
  - {kind: clock, process: master, by: -2s, at: 1s, for: 30s}
  - {kind: command, inject: touch harmed, heal: rm -f harmed, at: 1s, for: 30s}
  - {kind: partition, share: 25%, at: 1s, for: 30s}
overlap: true
`)
	run := s.start("run", "pair.yaml", "--out", "out", "--duration", "45s", "--set", "target.guarantees.request_lifetime=1s")
	run.awaitLoad(4)
	run.signal(syscall.SIGKILL)
	run.status()
	s.startProgram("test", "-e", "harmed").exits(0)
	found := s.start("resume", "out", "--json").exits(0).result()
	s.startProgram("test", "-e", "harmed").exits(1)
	for _, kind := range []string{"isolate", "clock", "command", "partition"} {
		if found.IncidentTotals[kind] != 1 {
			t.Errorf("%s struck %d times", kind, found.IncidentTotals[kind])
		}
	}
}

// It is not parallel, since the scenarios have fixed ports and a starved cluster elects for ever.
func TestEachReadyCluster(t *testing.T) {
	testenv.OnlyInFull(t, "each takes minutes")
	for name, program := range map[string]string{
		"etcd-cluster": "etcd", "jetstream-cluster": "nats-server", "redis-sentinel": "redis-server", "postgres-failover": "initdb", "rabbitmq-cluster": "epmd",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, program)
			s.letRunsStartServers()
			if strings.HasPrefix(name, "jetstream") {
				s.useModulesNATS()
			}
			for _, file := range []string{name + ".yaml", "postgres-node.sh"} {
				s.writeForServers(file, repositoryFile(t, "configs/servers/"+file))
			}
			run := s.start("run", name+".yaml", "--json")
			<-run.Done() // With its start and its settling, a cluster may outlast the usual patience.
			t.Log(run.exits(0).result().IncidentTotals)
		})
	}
}
