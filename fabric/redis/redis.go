// Package redis drives a Redis Streams consumer group, or the user's own Lua
// scripts, on a lone server, behind Sentinels or in a cluster.
//
// It knows nothing of agents' behaviour or of the checker.
package redis

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// The library prints every failed dial, which a call's outcome already reports.
var silenceLibrary = sync.OnceFunc(logging.Disable)

type driver struct {
	target fabric.Target
	// scripts is empty where the driver uses a stream.
	scripts map[fabric.Op]loadedScript
	options Options
	// master is nil unless the URLs are those of Sentinels.
	master *atomic.Pointer[string]
	// stalls is that of every locator, since an agent that fails to connect opens a new client.
	stalls atomic.Int32
}

// New returns a driver for the servers at the target's URLs. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := driverkit.CheckURLs(target, "redis", "rediss", "redis"+sentinelScheme, "rediss"+sentinelScheme); err != nil {
		return nil, err
	}
	masters := map[string]bool{}
	for number := range target.URLs {
		e, err := endpointOf(target, fabric.Agent{Number: number})
		if err != nil {
			return nil, err
		}
		masters[e.master] = true
	}
	if len(masters) > 1 {
		return nil, errors.New("target.url: if one URL is a Sentinel's, all must be, with the same master name")
	}
	silenceLibrary()
	d := &driver{target: target, scripts: map[fabric.Op]loadedScript{}, options: options}
	if !masters[""] {
		d.master = new(atomic.Pointer[string])
	}
	for op, given := range options.scripts() {
		d.scripts[op] = load(given)
	}
	return d, nil
}

// prefixOf starts each of the run's keys. The braces keep them in one hash slot.
func prefixOf(run fabric.Run) string { return "leasesoak:{" + run.ID + "}:" }

func (d *driver) newSession(target fabric.Target, agent fabric.Agent, run fabric.Run, profile fabric.Profile) *session {
	others := strings.Fields(profile.Learned[learnedNodes])
	return &session{locator: locator{target: target, agent: agent, key: streamOf(run), others: others, stalls: &d.stalls}, master: d.master}
}

// operate connects for preparing or cleaning up, by way of any URL or node that answers.
func (d *driver) operate(ctx context.Context, run fabric.Run, profile fabric.Profile) (*session, error) {
	return driverkit.FirstReachable(d.target, func(target fabric.Target, agent fabric.Agent) (s *session, err error) {
		s = d.newSession(target, agent, run, profile)
		s.conn, err = s.connect(ctx)
		return s, err
	})
}

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	operator, err := d.operate(ctx, run, fabric.Profile{})
	if err != nil {
		return fabric.Profile{}, err
	}
	defer operator.Close()
	conn := operator.conn
	// A hosted server may forbid INFO. That costs only the notes.
	info := conn.InfoMap(ctx)
	if info.Item("Server", "redis_mode") == "sentinel" {
		return fabric.Profile{}, errors.New("target.url is a Sentinel's: write it as redis+sentinel://host:port/MASTER_NAME")
	}
	nodes, err := operator.survey(ctx, conn)
	if err != nil {
		return fabric.Profile{}, err
	}
	prepare := d.prepareStream
	if len(d.scripts) > 0 {
		prepare = d.prepareScripts
	}
	if err := prepare(ctx, conn, run); err != nil {
		return fabric.Profile{}, err
	}
	profile := d.Outline()
	profile.Lease, profile.ConnectionPerClient = driverkit.RoundUp(run.Lease, time.Millisecond), true
	// Redis cuts both the start of a lease and the present time to milliseconds.
	profile.Guarantees.Tolerance = driverkit.Tolerance(2*time.Millisecond, profile.Lease)
	if len(nodes) > 0 {
		profile.Learned = map[string]string{learnedNodes: strings.Join(nodes, " ")}
		profile.Notes = append(profile.Notes, "Redis replicates asynchronously, so a failover may lose acknowledged calls. What is lost is reported as a violation.")
	}
	if info.Err() == nil {
		profile.Notes = append(profile.Notes, "The server is Redis "+info.Item("Server", "redis_version")+".")
		if info.Item("Persistence", "aof_enabled") == "0" {
			profile.Guarantees.OnRestart = fabric.RestartDrops
			profile.Notes = append(profile.Notes, "appendonly is off, so a crash of the server loses acknowledged tasks.")
		}
	}
	return profile, nil
}

func (d *driver) Outline() fabric.Profile {
	profile := d.streamProfile()
	if len(d.scripts) > 0 {
		profile = d.scriptProfile()
	}
	profile.Features = d.options.features()
	return profile
}

func (d *driver) Open(ctx context.Context, run fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	opened := d.newSession(d.target, agent, run, profile)
	opened.name = clientNameOf(run)
	if err := opened.ready(ctx); err != nil {
		return nil, err
	}
	if len(d.scripts) > 0 {
		c := &scriptClient{session: opened, run: run, scripts: d.scripts, options: d.options, batches: profile.Features.Has(fabric.FeatureBatch)}
		c.Calls = driverkit.UserCalls(c.call)
		return c, nil
	}
	return &streamClient{session: opened, stream: streamOf(run), lease: profile.Lease, options: d.options.Stream}, nil
}

func (d *driver) Cleanup(ctx context.Context, run fabric.Run, profile fabric.Profile) error {
	operator, err := d.operate(ctx, run, profile)
	if err != nil {
		return err
	}
	defer operator.Close()
	conn := operator.conn
	if len(d.scripts) == 0 {
		return conn.Unlink(ctx, streamOf(run)).Err()
	}
	for cursor := uint64(0); ; {
		var keys []string
		keys, cursor, err = conn.Scan(ctx, cursor, prefixOf(run)+"*", 1000).Result()
		if err == nil && len(keys) > 0 {
			err = conn.Unlink(ctx, keys...).Err()
		}
		if err != nil || cursor == 0 {
			return err
		}
	}
}

func (d *driver) Close() error { return nil }

// codeOf returns the first word of an error that the server sent, and "" for any other.
func codeOf(err error) string {
	reply, is := errors.AsType[goredis.Error](err)
	if !is {
		return ""
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	return code
}
