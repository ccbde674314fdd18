package placement

import (
	"maps"
	"testing"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

func TestCohortsAreSpreadEvenlyAndAwayFromDeafWorkers(t *testing.T) {
	p := New(nil, nil)
	workers := []bus.Worker{{Queue: "busy", Cohorts: 9}, {Queue: "a"}, {Queue: "b"}}
	share := map[string]int{}
	for number := 1; number <= 8; number++ {
		share[p.Choose(workflowapi.Cohort{Number: number}, workers)]++
	}
	if want := map[string]int{"busy": 2, "a": 3, "b": 3}; !maps.Equal(share, want) {
		t.Errorf("%v, want %v", share, want)
	}
	workers = append(workers, bus.Worker{Queue: "unresponsive"})
	if got := p.Choose(workflowapi.Cohort{Number: 1, Unresponsive: []string{"unresponsive"}}, workers); got == "unresponsive" {
		t.Error("a cohort went back to a worker that had not taken it")
	}
	if got := p.Choose(workflowapi.Cohort{Number: 1, Unresponsive: []string{"unresponsive"}}, workers[3:]); got != "unresponsive" {
		t.Errorf("with no other worker it went to %q", got)
	}
}
