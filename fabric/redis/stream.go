package redis

import (
	"context"
	"errors"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

const group = "agents"

var (
	errNoEntry    = fmt.Errorf("%w: XPENDING and XREADGROUP gave no entry", fabric.ErrEmpty)
	errNotClaimed = fmt.Errorf("%w: XCLAIM gave no entry", fabric.ErrRefused)
	errNotAcked   = fmt.Errorf("%w: XACK gave 0", fabric.ErrRefused)
)

func streamOf(run fabric.Run) string { return prefixOf(run) + "tasks" }

func (d *driver) prepareStream(ctx context.Context, conn *goredis.Client, run fabric.Run) error {
	if err := conn.XGroupCreateMkStream(ctx, streamOf(run), group, "0").Err(); err != nil && codeOf(err) != "BUSYGROUP" {
		return fmt.Errorf("create the consumer group: %w", err)
	}
	if err := conn.XPendingExt(ctx, lapsedEntries(streamOf(run), run.Lease, 1)).Err(); err != nil {
		return fmt.Errorf("XPENDING IDLE, which needs Redis 6.2: %w", err)
	}
	return nil
}

func (d *driver) streamProfile() fabric.Profile {
	profile := fabric.Profile{
		Tokens:     d.options.Stream.Tokens,
		Guarantees: fabric.Guarantees{StaleAccepted: true, LateAccepted: true},
		Notes:      []string{"The stream was leasesoak's own. XACK and XCLAIM take anyone's word, so a stale holder's call is a hazard and not a violation."},
	}
	if promised := &profile.Guarantees; d.options.Stream.Attempts > 0 {
		promised.Attempts, promised.AttemptsCount, promised.MaxBackoff = d.options.Stream.Attempts, fabric.CountGrants, time.Nanosecond
	} else {
		profile.Lacks = []fabric.Op{fabric.OpFail}
	}
	return profile
}

// streamClient is a consumer. A lease is an entry's idle time: nothing expires,
// but claimants take only what has been idle for a lease.
type streamClient struct {
	*session
	stream  string
	lease   time.Duration
	options Stream
}

// after also classifies NOGROUP. From a plain command it proves that nothing was written,
// which it would not from a script.
func (c *streamClient) after(err error) error {
	if codeOf(err) == "NOGROUP" {
		return driverkit.Failed(err)
	}
	return c.session.after(err)
}

func (c *streamClient) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	if err := c.ready(ctx); err != nil {
		return fabric.Answer{}, err
	}
	id, err := c.conn.XAdd(ctx, &goredis.XAddArgs{Stream: c.stream, Values: []string{"key", key.String(), "payload", payload}}).Result()
	if err != nil {
		return fabric.Answer{}, c.after(err)
	}
	return fabric.Answer{Task: fabric.Task{ID: id, Key: key}}, nil
}

func (c *streamClient) Heartbeat(ctx context.Context, held fabric.Lease, _ time.Duration) (fabric.Answer, error) {
	return fabric.Answer{}, c.setIdle(ctx, held.Task, 0)
}

func (c *streamClient) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return fabric.Answer{}, c.setIdle(ctx, held.Task, c.lease)
}

// Fail is a release, since it is the delivery that spent the attempt.
func (c *streamClient) Fail(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.Release(ctx, held)
}

func (c *streamClient) setIdle(ctx context.Context, task fabric.Task, idle time.Duration) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	ids, err := c.conn.Do(ctx, "XCLAIM", c.stream, group, c.agent.Name, 0, task.ID, "IDLE", idle.Milliseconds(), "JUSTID").Slice()
	if err == nil && len(ids) == 0 {
		return errNotClaimed
	}
	return c.after(err)
}

func (c *streamClient) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	if err := c.ready(ctx); err != nil {
		return fabric.Answer{}, err
	}
	both := c.conn.TxPipeline()
	acked, deleted := both.XAck(ctx, c.stream, group, held.Task.ID), both.XDel(ctx, c.stream, held.Task.ID)
	_, err := both.Exec(ctx)
	switch {
	case err != nil:
		return fabric.Answer{}, c.after(err)
	case acked.Val() > 0:
		return fabric.Answer{}, nil
	case deleted.Val() > 0:
		return fabric.Answer{}, errors.New("the entry was deleted though it was not pending")
	}
	return fabric.Answer{}, errNotAcked
}

func (c *streamClient) List(ctx context.Context) ([]fabric.Answer, error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	both := c.conn.TxPipeline()
	entries := both.XRange(ctx, c.stream, "-", "+")
	pending := both.XPendingExt(ctx, &goredis.XPendingExtArgs{Stream: c.stream, Group: group, Start: "-", End: "+", Count: 1 << 40})
	if _, err := both.Exec(ctx); err != nil {
		return nil, driverkit.Failed(c.after(err))
	}
	// A released entry stays pending, and only its idle time tells.
	held := map[string]bool{}
	for _, entry := range pending.Val() {
		held[entry.ID] = entry.Idle < c.lease
	}
	answers := make([]fabric.Answer, len(entries.Val()))
	for i, entry := range entries.Val() {
		answers[i] = answerOf(entry)
		answers[i].Status = fabric.StatusOpen
		if held[entry.ID] {
			answers[i].Status = fabric.StatusClaimed
		}
	}
	return answers, nil
}

func answerOf(entry goredis.XMessage) fabric.Answer {
	key, _ := entry.Values["key"].(string)
	return fabric.Answer{Task: fabric.Task{ID: entry.ID, Key: fabric.ParseKey(key)}}
}
