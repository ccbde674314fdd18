// Package redis drives a Redis Streams consumer group, or the user's own Lua
// scripts.
//
// It knows nothing of agents' behaviour or of the checker.
package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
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
}

// New returns a driver for the servers at the target's URLs. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := driverkit.CheckURLs(target, "redis", "rediss"); err != nil {
		return nil, err
	}
	for _, text := range target.URLs {
		if _, err := goredis.ParseURL(text); err != nil {
			return nil, fmt.Errorf("target.url: %w", err)
		}
	}
	silenceLibrary()
	d := &driver{target: target, scripts: map[fabric.Op]loadedScript{}}
	for op, given := range options.scripts() {
		d.scripts[op] = loadedScript{given, goredis.NewScript(given.Script)}
	}
	return d, nil
}

// prefixOf starts each of the run's keys. The braces keep them in one hash slot.
func prefixOf(run fabric.Run) string { return "leasesoak:{" + run.ID + "}:" }

func (d *driver) operate(ctx context.Context) (*goredis.Client, error) {
	return driverkit.FirstReachable(d.target, func(target fabric.Target, agent fabric.Agent) (*goredis.Client, error) {
		return connect(ctx, target, agent)
	})
}

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	conn, err := d.operate(ctx)
	if err != nil {
		return fabric.Profile{}, err
	}
	defer conn.Close()
	prepare := prepareStream
	if len(d.scripts) > 0 {
		prepare = d.prepareScripts
	}
	profile, err := prepare(ctx, conn, run)
	if err != nil {
		return fabric.Profile{}, err
	}
	profile.Lease, profile.ConnectionPerClient = driverkit.RoundUp(run.Lease, time.Millisecond), true
	// Redis cuts both the start of a lease and the present time to milliseconds.
	profile.Guarantees.Tolerance = driverkit.Tolerance(2*time.Millisecond, profile.Lease)
	// A hosted server may forbid INFO. That costs only the notes.
	if info := conn.InfoMap(ctx); info.Err() == nil {
		profile.Notes = append(profile.Notes, "The server is Redis "+info.Item("Server", "redis_version")+".")
		if info.Item("Persistence", "aof_enabled") == "0" {
			profile.Guarantees.OnRestart = fabric.RestartDrops
			profile.Notes = append(profile.Notes, "appendonly is off, so a crash of the server loses acknowledged tasks.")
		}
	}
	return profile, nil
}

func (d *driver) Open(ctx context.Context, run fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	opened := &session{target: d.target, agent: agent}
	if err := opened.ready(ctx); err != nil {
		return nil, err
	}
	if len(d.scripts) > 0 {
		c := &scriptClient{session: opened, run: run, scripts: d.scripts}
		c.Calls = driverkit.UserCalls(c.call)
		return c, nil
	}
	return &streamClient{session: opened, stream: streamOf(run), lease: profile.Lease}, nil
}

func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	conn, err := d.operate(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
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
