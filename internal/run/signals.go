package run

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
)

func (r *Run) openSoaks() []*soak {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Collect(maps.Values(r.soaks))
}

// Stop ends the load early. The run still settles and comes to a verdict.
func (r *Run) Stop(reason string) {
	r.mutex.Lock()
	r.stopped = reason
	r.mutex.Unlock()
	for _, s := range r.openSoaks() {
		if judge := s.judge.Load(); judge != nil {
			judge.Stop(reason)
			// The workflow heals only once the cohorts have closed, which the fault may delay.
			go s.heal(r.life)
		}
	}
}

func (r *Run) stopReason() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.stopped
}

// Hurry ends the run within seconds, with a result that cannot be a pass. Call
// it once at most.
func (r *Run) Hurry() {
	close(r.hurried)
	r.Stop("terminated")
}

func (r *Run) isHurried() bool {
	select {
	case <-r.hurried:
		return true
	default:
		return false
	}
}

// abandonLimit bounds the healing that an abandoned run still attempts.
const abandonLimit = 3 * time.Second

// Abandon heals the fault in force and stops the processes that the run started,
// just before this process exits. The run can be resumed.
func (r *Run) Abandon() {
	ctx, cancel := context.WithTimeout(context.Background(), abandonLimit)
	defer cancel()
	go func() {
		defer cancel()
		for _, s := range r.openSoaks() {
			if s.judge.Load() != nil {
				s.heal(ctx)
				s.fleet.Stop()
			}
		}
	}()
	<-ctx.Done()
}

// Progress says how the run stands.
func (r *Run) Progress() bus.Progress {
	progress := bus.Progress{Stage: bus.Preparing}
	for _, s := range r.openSoaks() {
		if judge := s.judge.Load(); judge != nil {
			progress = judge.Progress()
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	progress.Run, progress.Round = r.folder.ID, r.round
	return progress
}
