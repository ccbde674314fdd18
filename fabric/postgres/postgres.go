// Package postgres drives a lease table in PostgreSQL with the user's own SQL,
// or with a correct SKIP LOCKED table if they give none.
//
// It knows nothing of agents' behaviour or of the checker.
package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// serverTimeout makes the server end a statement, or a transaction whose client
// has vanished, well within the declared request lifetime.
const serverTimeout = 15 * time.Second

type driver struct {
	target   fabric.Target
	options  Options
	ownTable bool
	calls    map[fabric.Op]*routine
	list     *routine
	reaper   *routine

	mutex sync.Mutex
	runs  map[string]*openRun
}

// openRun is what this process's clients of one run share.
type openRun struct {
	pools  map[string]*pool
	reaper *reaper
}

// New returns a driver for the databases at the target's URLs. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := driverkit.CheckTarget(target); err != nil {
		return nil, err
	}
	for _, text := range target.URLs {
		if _, err := parseURL(text); err != nil {
			return nil, err
		}
	}
	d := &driver{target: target, options: options, ownTable: !options.hasSQL(), runs: map[string]*openRun{}}
	if d.ownTable {
		d.options = options.withOwnTable()
	}
	if err := d.compile(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *driver) compile() (err error) {
	d.calls = map[fabric.Op]*routine{}
	for op, texts := range d.options.calls() {
		if len(texts) == 0 {
			continue
		}
		if d.calls[op], err = newCall(op, texts, d.options); err != nil {
			return err
		}
	}
	if d.list, err = newRoutine("list", d.options.List, d.options); err != nil {
		return err
	}
	if d.reaper, err = newRoutine("reaper", d.options.Reaper, d.options); err != nil {
		return err
	}
	return nil
}

func schemaOf(run fabric.Run) string {
	return pgx.Identifier{"leasesoak_" + run.ID}.Sanitize()
}

// settings are those of each of the run's sessions.
func (d *driver) settings(run fabric.Run) map[string]string {
	settings := map[string]string{
		"application_name":                    "leasesoak " + run.ID,
		"datestyle":                           "ISO",
		"statement_timeout":                   strconv.FormatInt(serverTimeout.Milliseconds(), 10),
		"idle_in_transaction_session_timeout": strconv.FormatInt((serverTimeout + d.options.Pause).Milliseconds(), 10),
	}
	if len(d.options.Setup) > 0 {
		settings[searchPath] = schemaOf(run)
	}
	if level := d.options.isolation(); level != "" && level != noTransaction {
		settings[defaultIsolation] = level
	}
	return settings
}

// operate opens a session for preparing or cleaning up, which may take long.
func (d *driver) operate(ctx context.Context, run fabric.Run) (*connection, error) {
	settings := d.settings(run)
	delete(settings, "statement_timeout")
	return driverkit.FirstReachable(d.target, func(target fabric.Target, agent fabric.Agent) (*connection, error) {
		return connect(ctx, target, agent, settings)
	})
}

func (d *driver) Open(ctx context.Context, run fabric.Run, _ fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	opened := d.newClient(run, agent)
	if opened.reaper != nil {
		select {
		case <-opened.reaper.tried:
		case <-ctx.Done():
			return nil, driverkit.Failed(ctx.Err())
		}
	}
	if len(d.options.List) > 0 {
		return listingClient{opened}, nil
	}
	return opened, nil
}

// newClient starts the run's reaper and the agent's pool if they are the first.
func (d *driver) newClient(run fabric.Run, agent fabric.Agent) *client {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	shared := d.runs[run.ID]
	if shared == nil {
		shared = &openRun{pools: map[string]*pool{}}
		if len(d.options.Reaper) > 0 {
			shared.reaper = d.startReaper(run)
		}
		d.runs[run.ID] = shared
	}
	endpoint := d.target.URL(agent)
	if shared.pools[endpoint] == nil {
		shared.pools[endpoint] = newPool(cmp.Or(d.options.Connections, defaultPool), d.target, d.settings(run))
	}
	c := &client{driver: d, run: run, agent: agent, pool: shared.pools[endpoint], reaper: shared.reaper}
	c.Calls = driverkit.UserCalls(c.call)
	return c
}

func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	d.mutex.Lock()
	d.closeRun(run.ID)
	d.mutex.Unlock()
	if len(d.options.Setup) == 0 {
		return nil
	}
	conn, err := d.operate(ctx, run)
	if err != nil {
		return err
	}
	defer conn.close()
	if err := conn.Exec(ctx, "DROP SCHEMA IF EXISTS "+schemaOf(run)+" CASCADE").Close(); err != nil {
		return fmt.Errorf("drop the schema %s: %w", schemaOf(run), err)
	}
	return nil
}

func (d *driver) Close() error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for id := range d.runs {
		d.closeRun(id)
	}
	return nil
}

func (d *driver) closeRun(id string) {
	shared := d.runs[id]
	if shared == nil {
		return
	}
	delete(d.runs, id)
	if shared.reaper != nil {
		shared.reaper.stop()
	}
	for _, each := range shared.pools {
		each.close()
	}
}
