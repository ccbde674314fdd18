package placement

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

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

func TestCohortsPlacedAtOnceShareOneListAndAreSpreadEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists := 0
		p := New(func() []bus.Worker {
			lists++
			return []bus.Worker{{Queue: "a"}, {Queue: "b"}, {Queue: "c"}}
		}, hclog.NewNullLogger())
		queues := make([]string, 30)
		var placing sync.WaitGroup
		for i := range queues {
			placing.Go(func() {
				if workers, err := p.Await(t.Context(), 3, never); err == nil {
					queues[i] = p.Choose(workflowapi.Cohort{Number: i + 1}, workers)
				}
			})
		}
		placing.Wait()
		share := map[string]int{}
		for _, queue := range queues {
			share[queue]++
		}
		if want := map[string]int{"a": 10, "b": 10, "c": 10}; lists != 1 || !maps.Equal(share, want) {
			t.Errorf("%v from %d lists, want %v from one", share, lists, want)
		}
	})
}

func never() bool { return false }

func TestWaitingForWorkersEnds(t *testing.T) {
	const hour = time.Hour
	for name, c := range map[string]struct {
		arrive, stop, cancel, want time.Duration
		problem                    string
	}{
		"when one arrives":      {arrive: 10 * time.Second, stop: hour, cancel: hour, want: 10 * time.Second},
		"when none does":        {arrive: hour, stop: hour, cancel: hour, want: patience, problem: "found 0 and need 1"},
		"when the user stops":   {arrive: hour, stop: 5 * time.Second, cancel: hour, want: 5 * time.Second, problem: "too few workers"},
		"when the context ends": {arrive: hour, stop: hour, cancel: 3 * time.Second, want: 3 * time.Second, problem: "deadline"},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			p := New(func() []bus.Worker {
				if time.Since(began) < c.arrive {
					return nil
				}
				return []bus.Worker{{Queue: "late"}}
			}, hclog.NewNullLogger())
			ctx, cancel := context.WithTimeout(t.Context(), c.cancel)
			defer cancel()
			_, err := p.Await(ctx, 1, func() bool { return time.Since(began) >= c.stop })
			if took := time.Since(began); took < c.want || took > c.want+time.Second || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
				t.Errorf("%s: after %v: %v", name, took, err)
			}
		})
	}
}
