package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

const (
	// workerPatience is how long a run waits for workers, at its start or later.
	workerPatience = 30 * time.Second
	// rollCallLife lets cohorts that are placed together share one roll call.
	rollCallLife = 500 * time.Millisecond
)

// placements spreads the cohorts evenly over the workers.
type placements struct {
	mutex   sync.Mutex
	present []bus.Worker
	called  time.Time
	placed  map[seat]string
}

// seat is a cohort of a soak.
type seat struct {
	run    string
	cohort int
}

// rollCall returns the workers at hand: with an embedded server, this process.
func (r *Run) rollCall() []bus.Worker {
	access := r.folder.Cluster
	if !access.Shared() {
		return []bus.Worker{{Queue: r.queue()}}
	}
	p := &r.workers
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if time.Since(p.called) > rollCallLife {
		p.present, p.called = r.bus.RollCall(access.Namespace), time.Now()
	}
	return p.present
}

type tooFewWorkers struct{ found, needed int }

func (e tooFewWorkers) Error() string {
	return fmt.Sprintf("too few workers: found %d and need %d; start `leasesoak worker` with the same --temporal, --nats and --namespace", e.found, e.needed)
}

func (r *Run) awaitWorkers(ctx context.Context, needed int) ([]bus.Worker, error) {
	workers := r.rollCall()
	if len(workers) >= needed {
		return workers, nil
	}
	r.Log.Warn("waiting for workers", "found", len(workers), "needed", needed, "for", workerPatience)
	began := time.Now()
	err := waitUntil(ctx, func() bool {
		workers = r.rollCall()
		return len(workers) >= needed || time.Since(began) > workerPatience || r.stopReason() != ""
	})
	if err == nil && len(workers) < needed {
		err = tooFewWorkers{len(workers), needed}
	}
	return workers, err
}

func (s *soak) place(ctx context.Context, cohort workflowapi.Cohort) (workflowapi.Placement, error) {
	if s.over() {
		return workflowapi.Placement{}, nil
	}
	workers, err := s.run.awaitWorkers(ctx, 1)
	if err != nil {
		if ctx.Err() == nil && !s.over() {
			s.abort(err.Error())
		}
		return workflowapi.Placement{}, ctx.Err()
	}
	return workflowapi.Placement{Queue: s.run.workers.choose(cohort, workers)}, nil
}

// choose picks the worker with the fewest of the soak's other cohorts, and then
// the one with the least to do for anyone. Those that did not take the cohort
// before come last, the latest last of all.
func (p *placements) choose(cohort workflowapi.Cohort, workers []bus.Worker) string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	own, share := seat{cohort.Run, cohort.Number}, map[string]int{}
	unresponsive := map[string]int{}
	for i, queue := range cohort.Unresponsive {
		unresponsive[queue] = i + 1
	}
	for other, queue := range p.placed {
		if other.run == own.run && other != own {
			share[queue]++
		}
	}
	chosen := slices.MinFunc(workers, func(a, b bus.Worker) int {
		return cmp.Or(cmp.Compare(unresponsive[a.Queue], unresponsive[b.Queue]), cmp.Compare(share[a.Queue], share[b.Queue]), cmp.Compare(a.Cohorts, b.Cohorts))
	})
	if p.placed == nil {
		p.placed = map[seat]string{}
	}
	p.placed[own] = chosen.Queue
	return chosen.Queue
}
