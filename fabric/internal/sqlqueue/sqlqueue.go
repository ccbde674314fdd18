// Package sqlqueue is what the SQL drivers share: it runs the user's statements
// as calls, and says what their replies prove.
//
// It knows no server's protocol, which a [Dialect] brings, and nothing of agents'
// behaviour or of the checker.
package sqlqueue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// ServerTimeout makes the server end a statement, or a transaction whose client
// has vanished, well within the declared request lifetime.
const ServerTimeout = 15 * time.Second

// Queue is the user's SQL, ready to run. A driver embeds one, and adds Prepare and Cleanup.
type Queue struct {
	target  fabric.Target
	options Options
	dialect Dialect

	calls                 map[fabric.Op]*routine
	list, reaper, cleanup *routine

	mutex sync.Mutex
	runs  map[string]*openRun
}

// openRun is what this process's clients of one run share.
type openRun struct {
	pools  map[string]*pool
	reaper *reaper
}

// New compiles options that are valid and hold SQL. It connects to nothing yet.
func New(target fabric.Target, options Options, dialect Dialect) (q *Queue, err error) {
	q = &Queue{target: target, options: options, dialect: dialect, calls: map[fabric.Op]*routine{}, runs: map[string]*openRun{}}
	for op, texts := range options.calls() {
		if len(texts) == 0 {
			continue
		}
		if q.calls[op], err = q.newCall(op, texts); err != nil {
			return nil, err
		}
	}
	if q.list, err = q.newRoutine("list", options.List); err != nil {
		return nil, err
	}
	q.list.given = slices.Concat(givenToAll, []string{"agent"})
	if q.reaper, err = q.newRoutine("reaper", options.Reaper); err != nil {
		return nil, err
	}
	if q.cleanup, err = q.newRoutine("cleanup", options.Cleanup); err != nil {
		return nil, err
	}
	return q, nil
}

// Ask runs a driver's own statements as a call would be run, and returns the first row of each, merged.
func (q *Queue) Ask(ctx context.Context, conn Conn, name string, texts ...string) (map[string][]byte, error) {
	asking, err := q.newRoutine(name, texts)
	if err != nil {
		return nil, err
	}
	asking.pause = 0
	returned, err := asking.run(ctx, conn, input{})
	values := map[string][]byte{}
	for i, cell := range returned.first.cells {
		values[returned.first.fields[i].Name] = cell
	}
	return values, err
}

// Open implements [fabric.Driver].
func (q *Queue) Open(ctx context.Context, run fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	opened := q.newClient(run, profile, agent)
	if opened.reaper != nil {
		select {
		case <-opened.reaper.tried:
		case <-ctx.Done():
			return nil, driverkit.Failed(ctx.Err())
		}
	}
	if len(q.options.List) > 0 {
		return listingClient{opened}, nil
	}
	return opened, nil
}

// newClient starts the run's reaper and the agent's pool if they are the first.
func (q *Queue) newClient(run fabric.Run, profile fabric.Profile, agent fabric.Agent) *client {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	shared := q.runs[run.ID]
	if shared == nil {
		shared = &openRun{pools: map[string]*pool{}}
		if len(q.options.Reaper) > 0 {
			shared.reaper = q.startReaper(run)
		}
		q.runs[run.ID] = shared
	}
	endpoint := q.target.URL(agent)
	if shared.pools[endpoint] == nil {
		shared.pools[endpoint] = newPool(cmp.Or(q.options.Connections, defaultPool), func(ctx context.Context, agent fabric.Agent) (Conn, error) {
			return q.dialect.Connect(ctx, q.target, agent, run, false)
		})
	}
	c := &client{
		queue: q, run: run, agent: agent, pool: shared.pools[endpoint], reaper: shared.reaper,
		batches: profile.Features.Has(fabric.FeatureBatch), insertIDs: profile.Learned[learnedInsertIDs],
	}
	c.Calls = driverkit.UserCalls(c.call)
	return c
}

// RunCleanup runs the user's cleanup, if there is one.
func (q *Queue) RunCleanup(ctx context.Context, conn Conn, run fabric.Run) error {
	if len(q.options.Cleanup) == 0 {
		return nil
	}
	if _, err := q.cleanup.run(ctx, conn, input{arguments: runArguments(run)}); err != nil {
		return fmt.Errorf("cleanup: %w", err)
	}
	return nil
}

// CloseRun stops the run's reaper, and closes its connections.
func (q *Queue) CloseRun(run fabric.Run) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.closeRun(run.ID)
}

// Close implements [fabric.Driver].
func (q *Queue) Close() error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for id := range q.runs {
		q.closeRun(id)
	}
	return nil
}

func (q *Queue) closeRun(id string) {
	shared := q.runs[id]
	if shared == nil {
		return
	}
	delete(q.runs, id)
	if shared.reaper != nil {
		shared.reaper.stop()
	}
	for _, each := range shared.pools {
		each.close()
	}
}
