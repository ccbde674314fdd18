package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// This file finds the server that has the run's keys: the URL's own, the master
// that a Sentinel names, or the owner of their slot in a cluster.

const sentinelScheme = "+sentinel"

// learnedNodes holds, in a profile, the addresses of a cluster's nodes or of a master's
// Sentinels, so that an agent can ask another when its own is down.
const learnedNodes = "nodes"

var movedPattern = regexp.MustCompile(`^MOVED \d+ (\S*):(\d+)$`)

// endpoint is a URL of the target.
type endpoint struct {
	// server has the URL's address, and the master's login and database.
	server *goredis.Options
	host   string
	// master is the name by which Sentinels know it, or empty if the address is not a Sentinel's.
	master                         string
	sentinelUser, sentinelPassword string
}

func endpointOf(target fabric.Target, agent fabric.Agent) (e endpoint, err error) {
	parsed := driverkit.Endpoint(target, agent, "6379")
	if scheme, isSentinel := strings.CutSuffix(parsed.Scheme, sentinelScheme); isSentinel {
		parsed = driverkit.Endpoint(target, agent, "26379")
		var database string
		if e.master, database, _ = strings.Cut(strings.TrimPrefix(parsed.Path, "/"), "/"); e.master == "" || strings.Contains(parsed.Host, ",") {
			return e, errors.New("target.url: write one URL for each Sentinel, as redis+sentinel://host:26379/MASTER_NAME")
		}
		query := parsed.Query()
		e.sentinelUser, e.sentinelPassword = query.Get("sentinel_username"), query.Get("sentinel_password")
		query.Del("sentinel_username")
		query.Del("sentinel_password")
		parsed.Scheme, parsed.Path, parsed.RawQuery = scheme, "/"+database, query.Encode()
	}
	e.host = parsed.Hostname()
	if e.server, err = goredis.ParseURL(parsed.String()); err != nil {
		return e, fmt.Errorf("target.url: %w", err)
	}
	return e, nil
}

// locator connects one agent to the run's keys.
type locator struct {
	target fabric.Target
	agent  fabric.Agent
	// name, if set, is given to its connections.
	name string
	// key is any in the run's slot.
	key string
	// others are asked in turn when the URL's own address is down.
	others []string
	// stalls counts the connections that ran out of time, after each of which another is asked first.
	stalls    *atomic.Int32
	freshness freshness
}

func (l *locator) connect(ctx context.Context) (conn *goredis.Client, err error) {
	e, err := l.endpoint(ctx)
	if err != nil {
		return nil, err
	}
	dial, find := l.dial, l.followRedirects
	if e.master != "" {
		dial, find = l.dialSentinel, l.askSentinel
	}
	addresses := append([]string{e.server.Addr}, l.others...)
	stalls := l.stalls.Load()
	for turn := range addresses {
		if conn, err = dial(ctx, e, addresses[(int(stalls)+turn)%len(addresses)]); err == nil {
			return find(ctx, e, conn)
		}
		if ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded) {
			l.stalls.CompareAndSwap(stalls, stalls+int32(turn)+1)
			break
		}
	}
	return nil, err
}

// endpoint returns the agent's, with its own password.
func (l *locator) endpoint(ctx context.Context) (endpoint, error) {
	e, err := endpointOf(l.target, l.agent)
	if err == nil {
		e.server.Password, err = driverkit.Password(ctx, l.target, l.agent, e.server.Password)
	}
	return e, err
}

// dialSentinel logs in with the master's password unless it is given another. A Sentinel that has none takes any.
func (l *locator) dialSentinel(ctx context.Context, e endpoint, address string) (*goredis.Client, error) {
	e.server = &goredis.Options{Username: e.sentinelUser, Password: cmp.Or(e.sentinelPassword, e.server.Password), TLSConfig: e.server.TLSConfig}
	return l.dial(ctx, e, address)
}

func (l *locator) askSentinel(ctx context.Context, e endpoint, sentinel *goredis.Client) (*goredis.Client, error) {
	address := sentinel.Options().Addr
	master, err := sentinel.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", e.master).StringSlice()
	_ = sentinel.Close()
	if err != nil && !errors.Is(err, goredis.Nil) {
		return nil, fmt.Errorf("the Sentinel at %s: %w", address, classifyError(err))
	}
	if len(master) != 2 {
		return nil, fmt.Errorf("the Sentinel at %s knows no master named %q", address, e.master)
	}
	conn, err := l.dial(ctx, e, net.JoinHostPort(master[0], master[1]))
	if err != nil {
		return nil, err
	}
	// A Sentinel can be behind the times, and a replica would answer reads with old data.
	role, err := conn.Do(ctx, "ROLE").Slice()
	if codeOf(err) == "NOPERM" || len(role) > 0 && role[0] == "master" {
		return conn, nil
	}
	_ = conn.Close()
	return nil, cmp.Or(err, fmt.Errorf("the Sentinel at %s named a master that is not one", address))
}

func (l *locator) followRedirects(ctx context.Context, e endpoint, conn *goredis.Client) (*goredis.Client, error) {
	const mostRedirects = 2
	for redirects := 0; ; redirects++ {
		err := conn.Exists(ctx, l.key).Err()
		// ASK comes from the owner too, while it hands the slot over.
		if code := codeOf(err); err == nil || code != "" && code != "MOVED" && code != "CLUSTERDOWN" {
			return conn, nil
		}
		_ = conn.Close()
		moved := movedPattern.FindStringSubmatch(err.Error())
		if moved == nil || redirects == mostRedirects {
			return nil, err
		}
		sameHost, _, _ := net.SplitHostPort(conn.Options().Addr)
		if conn, err = l.dial(ctx, e, net.JoinHostPort(cmp.Or(moved[1], sameHost), moved[2])); err != nil {
			return nil, err
		}
	}
}

// survey returns the addresses of the cluster's nodes or of the master's Sentinels, and none for a lone server.
func (l *locator) survey(ctx context.Context, conn *goredis.Client) (addresses []string, err error) {
	e, err := l.endpoint(ctx)
	if err != nil {
		return nil, err
	}
	if e.master == "" {
		// A lone server answers with an error.
		for _, slot := range conn.ClusterSlots(ctx).Val() { //nolint:staticcheck // Its successor needs Redis 7, and the driver only 6.2.
			for _, node := range slot.Nodes {
				host, port, _ := net.SplitHostPort(node.Addr)
				addresses = append(addresses, net.JoinHostPort(cmp.Or(host, e.host), port))
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(addresses))), nil
	}
	sentinel, err := l.dialSentinel(ctx, e, e.server.Addr)
	if err != nil {
		return nil, err
	}
	defer sentinel.Close()
	// A user who may not list the others still has this one.
	others := goredis.NewMapStringStringSliceCmd(ctx, "SENTINEL", "SENTINELS", e.master)
	_ = sentinel.Process(ctx, others)
	for _, other := range others.Val() {
		addresses = append(addresses, net.JoinHostPort(other["ip"], other["port"]))
	}
	return append(addresses, e.server.Addr), nil
}
