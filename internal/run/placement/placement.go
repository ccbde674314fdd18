// Package placement finds the workers, and spreads a soak's cohorts evenly over them.
package placement

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

const (
	// patience is how long a run waits for workers, at its start or later.
	patience = 30 * time.Second
	// listLife lets cohorts that are placed together share one list of the workers.
	listLife  = 500 * time.Millisecond
	pollEvery = 50 * time.Millisecond
)

// Placer is safe for concurrent use.
type Placer struct {
	find func() []bus.Worker
	log  hclog.Logger

	mutex   sync.Mutex
	workers []bus.Worker
	listed  time.Time
	// queues holds the task queue that each cohort was last sent to.
	queues map[cohortID]string
}

type cohortID struct {
	run    string
	number int
}

// New returns a Placer that calls find to learn which workers there are now.
func New(find func() []bus.Worker, log hclog.Logger) *Placer {
	return &Placer{find: find, log: log, queues: map[cohortID]string{}}
}

func (p *Placer) list() []bus.Worker {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if time.Since(p.listed) > listLife {
		p.workers, p.listed = p.find(), time.Now()
	}
	return p.workers
}

// CheckCount says what to do if fewer workers were found than are needed.
func CheckCount(found, needed int) error {
	if found >= needed {
		return nil
	}
	return fmt.Errorf("too few workers: found %d and need %d; start `leasesoak worker` with the same --temporal, --nats and --namespace", found, needed)
}

// Await returns the workers once there are enough. It gives up after a while, or
// as soon as stopped reports true.
func (p *Placer) Await(ctx context.Context, needed int, stopped func() bool) ([]bus.Worker, error) {
	workers := p.list()
	if len(workers) < needed {
		p.log.Warn("waiting for workers", "found", len(workers), "needed", needed, "for", patience)
	}
	for began := time.Now(); len(workers) < needed && time.Since(began) <= patience && !stopped(); workers = p.list() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pollEvery):
		}
	}
	return workers, CheckCount(len(workers), needed)
}

// Choose returns the task queue of the worker with the fewest of the soak's other
// cohorts, and among those the one with the least to do for anyone. Workers that
// failed to take this cohort before come last, and the latest of them last of all.
func (p *Placer) Choose(cohort workflowapi.Cohort, workers []bus.Worker) string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	own, share := cohortID{cohort.Run, cohort.Number}, map[string]int{}
	failed := map[string]int{}
	for i, queue := range cohort.Unresponsive {
		failed[queue] = i + 1
	}
	for other, queue := range p.queues {
		if other.run == own.run && other != own {
			share[queue]++
		}
	}
	chosen := slices.MinFunc(workers, func(a, b bus.Worker) int {
		return cmp.Or(cmp.Compare(failed[a.Queue], failed[b.Queue]), cmp.Compare(share[a.Queue], share[b.Queue]), cmp.Compare(a.Cohorts, b.Cohorts))
	})
	p.queues[own] = chosen.Queue
	return chosen.Queue
}
