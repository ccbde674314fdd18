package sqlqueue

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// reaper runs the user's reaper in the background. It stands for a part of the
// fabric, so it has a connection of its own, outside the agents' faults.
type reaper struct {
	// slack is how old the last pass may be while the reaper counts as on time.
	slack time.Duration
	stop  func()
	// tried is closed after the first pass.
	tried chan struct{}

	mutex    sync.Mutex
	lastPass time.Time
	lastErr  error
}

// reaperTiming returns the time between passes, and the expiry slack that follows.
func reaperTiming(options Options, lease time.Duration) (every, slack time.Duration) {
	every = cmp.Or(options.ReaperEvery, max(lease/4, time.Millisecond))
	return every, 2*every + 500*time.Millisecond
}

func (q *Queue) startReaper(run fabric.Run) *reaper {
	every, slack := reaperTiming(q.options, run.Lease)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r := &reaper{slack: slack, stop: func() { cancel(); running.Wait() }, tried: make(chan struct{})}
	markTried := sync.OnceFunc(func() { close(r.tried) })
	running.Go(func() {
		// Its connection is kept, since waiting behind the agents at a pooler would make it late.
		own := newPool(1, func(ctx context.Context, operator fabric.Agent) (Conn, error) {
			return q.dialect.Connect(ctx, driverkit.Direct(q.target), operator, run, true)
		})
		defer own.close()
		defer markTried()
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for operator := driverkit.Operator; ctx.Err() == nil; {
			if r.pass(ctx, own, operator, q.reaper, runArguments(run)) != nil && len(q.target.URLs) > 1 {
				operator.Number = (operator.Number + 1) % len(q.target.URLs)
			}
			markTried()
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	})
	return r
}

func (r *reaper) pass(ctx context.Context, own *pool, operator fabric.Agent, sql *routine, arguments arguments) error {
	ctx, cancel := context.WithTimeout(ctx, ServerTimeout)
	defer cancel()
	began := time.Now()
	_, _, err := own.run(ctx, operator, sql, input{arguments: arguments})
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.lastErr = err; err == nil {
		r.lastPass = began
	}
	return err
}

// behind returns a failure if the reaper is late. A claim that is turned down
// then says nothing of the user's SQL: it is we who have not run it.
func (r *reaper) behind() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	switch {
	case time.Since(r.lastPass) <= r.slack:
		return nil
	case r.lastErr != nil:
		return fmt.Errorf("%w: the reaper is failing: %s", fabric.ErrFailed, r.lastErr.Error())
	}
	return fmt.Errorf("%w: the reaper is behind", fabric.ErrFailed)
}
