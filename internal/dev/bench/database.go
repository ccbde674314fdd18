package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	leastPeerRatio = 0.5
	// databaseClients is the number of agents, and of connections on both sides.
	databaseClients = 32
)

// besidePeer soaks a database with the driver's options, and compares that with what its own benchmark costs.
func (b *bench) besidePeer(ctx context.Context, options []byte, name string, peer func() (cost, error)) error {
	if b.url == "" {
		return errors.New("give a server of your own with -target")
	}
	beside := comparison{peer: name}
	for range max(b.rounds, 1) {
		_, ours, err := b.soak(ctx, "leasesoak", "--duration", b.duration.String(), "--agents", strconv.Itoa(databaseClients), "--set", "target.options="+string(options))
		if err != nil {
			return err
		}
		theirs, err := peer()
		if err != nil {
			return err
		}
		theirs.print(name)
		beside.add(ours, theirs)
	}
	b.compare(beside, leastPeerRatio)
	return nil
}

type sqlOptions struct {
	Connections int    `json:"connections"`
	Setup       string `json:"setup"`
	Create      string `json:"create"`
	ClaimNext   string `json:"claim_next"`
	Complete    string `json:"complete"`
	// Release is one call in a hundred, which the peer leaves out. Without it fenced would go untested.
	Release string `json:"release"`
}

var queueSQL = sqlOptions{
	Connections: databaseClients,
	Setup:       "CREATE UNLOGGED TABLE jobs (id bigserial PRIMARY KEY, key text, token bigint DEFAULT 0, due timestamptz DEFAULT now()); CREATE INDEX ON jobs (due)",
	Create:      "INSERT INTO jobs (key) VALUES (@key) RETURNING id",
	ClaimNext: "WITH next AS MATERIALIZED (SELECT id FROM jobs WHERE due <= now() ORDER BY due LIMIT 1 FOR UPDATE SKIP LOCKED) " +
		"UPDATE jobs SET token = token + 1, due = clock_timestamp() + make_interval(secs => @lease) FROM next WHERE jobs.id = next.id RETURNING jobs.id, key, token",
	Complete: "DELETE FROM jobs WHERE id = @id AND token = @token",
	Release:  "UPDATE jobs SET token = token + 1, due = now() WHERE id = @id AND token = @token",
}

var transactionsDone = regexp.MustCompile(`actually processed: (\d+)`)

func (b *bench) postgres(ctx context.Context) error {
	options, _ := json.Marshal(queueSQL) // Texts and numbers always encode.
	return b.besidePeer(ctx, options, "pgbench", func() (spent cost, err error) {
		own := strings.NewReplacer("jobs", "leasesoak_bench", "@", ":")
		psql := func(statement string) error {
			_, _, err := timed(context.WithoutCancel(ctx), "psql", "-q", "-c", own.Replace(statement), b.url)
			return err
		}
		if err := psql(queueSQL.Setup); err != nil {
			return spent, err
		}
		defer func() { err = errors.Join(err, psql("DROP TABLE jobs")) }()
		script := filepath.Join(b.dir, "queue.sql")
		if err := os.WriteFile(script, []byte(own.Replace(queueSQL.Create+";\n"+queueSQL.ClaimNext+" \\aset\n"+queueSQL.Complete+";\n")), 0o600); err != nil {
			return spent, err
		}
		report, spent, err := timed(ctx, "pgbench", "-n", "-M", "prepared", "-c", strconv.Itoa(databaseClients), "-T", strconv.Itoa(int(max(b.duration/time.Second, 1))),
			"-D", "key=peer", "-D", "lease=1", "-D", "id=0", "-D", "token=0", "-f", script, b.url)
		done := transactionsDone.FindSubmatch(report)
		if err != nil || done == nil {
			return spent, fmt.Errorf("pgbench reported %q: %w", report, err)
		}
		transactions, err := strconv.ParseUint(string(done[1]), 10, 64)
		spent.calls = 3 * transactions
		return spent, err
	})
}

type luaCall struct {
	Script  string   `json:"script"`
	Keys    []string `json:"keys"`
	Args    []string `json:"args"`
	Returns []string `json:"returns,omitempty"`
}

const luaNow = "local t = redis.call('TIME') local now = t[1] * 1000 + math.floor(t[2] / 1000) "

var queueLua = map[string]luaCall{
	"create": {Script: luaNow + "redis.call('ZADD', KEYS[1], now, ARGV[1]) return 1", Args: []string{"{key}"}},
	"claim_next": {
		Script: luaNow + "local key = redis.call('ZRANGEBYSCORE', KEYS[1], 0, now, 'LIMIT', 0, 1)[1] if not key then return nil end " +
			"redis.call('ZADD', KEYS[1], now + ARGV[1], key) return {key, redis.call('HINCRBY', KEYS[2], key, 1)}",
		Args: []string{"{lease_ms}"}, Returns: []string{"key", "token"},
	},
	"release": {
		Script: luaNow + "if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[2] then return 0 end redis.call('ZADD', KEYS[1], now, ARGV[1]) return redis.call('HINCRBY', KEYS[2], ARGV[1], 1)",
		Args:   []string{"{key}", "{token}"},
	},
	"complete": {
		Script: "if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[2] then return 0 end redis.call('HDEL', KEYS[2], ARGV[1]) return redis.call('ZREM', KEYS[1], ARGV[1])",
		Args:   []string{"{key}", "{token}"},
	},
}

// redisCalls is how often redis-benchmark runs each script for each second of the duration.
const redisCalls = 10_000

// redis has redis-benchmark run one script after another, since it can neither mix them nor use a reply.
func (b *bench) redis(ctx context.Context) error {
	calls := map[string]luaCall{}
	for name, call := range queueLua {
		call.Keys = []string{"due", "tokens"}
		calls[name] = call
	}
	options, _ := json.Marshal(calls) // Texts always encode.
	return b.besidePeer(ctx, options, "redis-benchmark", func() (all cost, err error) {
		keys := []string{"leasesoak:bench:due", "leasesoak:bench:tokens"}
		defer func() {
			_, _, left := timed(context.WithoutCancel(ctx), append([]string{"redis-cli", "-u", b.url, "UNLINK"}, keys...)...)
			err = errors.Join(err, left)
		}()
		count := uint64(redisCalls * max(b.duration/time.Second, 1))
		values := strings.NewReplacer("{key}", "task-__rand_int__", "{lease_ms}", "1000", "{token}", "1")
		for _, name := range []string{"create", "claim_next", "complete"} {
			digest, _, err := timed(ctx, "redis-cli", "-u", b.url, "SCRIPT", "LOAD", calls[name].Script)
			if err != nil {
				return all, err
			}
			argv := []string{"redis-benchmark", "-q", "-u", b.url, "-c", strconv.Itoa(databaseClients), "-n", strconv.FormatUint(count, 10), "-r", "100000"}
			argv = append(argv, "EVALSHA", strings.TrimSpace(string(digest)), "2", keys[0], keys[1])
			for _, argument := range calls[name].Args {
				argv = append(argv, values.Replace(argument))
			}
			_, spent, err := timed(ctx, argv...)
			if err != nil {
				return all, err
			}
			spent.calls = count
			all = all.plus(spent)
		}
		return all, nil
	})
}
