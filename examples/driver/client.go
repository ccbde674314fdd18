package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// entry is a task's state, all of which is in the name of its file. Each change is
// a rename or a removal of that name, so of two agents that race, one succeeds and
// the other finds the name gone.
type entry struct {
	key string
	// token counts the claims, and deadline is the lease's end in Unix nanoseconds.
	token, deadline int64
}

const entryFormat = "%s %d %d"

// client is a [fabric.Client]. Its Heartbeat method makes it a [fabric.Heartbeater] too.
//
// It returns fabric.ErrRefused or fabric.ErrEmpty only when it is sure of that. Any
// other error tells leasesoak that the call may or may not have taken effect.
type client struct{ folder string }

func (c client) path(e entry) string {
	return filepath.Join(c.folder, fmt.Sprintf(entryFormat, e.key, e.token, e.deadline))
}

func (c client) list(ctx context.Context) ([]entry, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(c.folder)
	var entries []entry
	for _, file := range files {
		var e entry
		if _, err := fmt.Sscanf(file.Name(), entryFormat, &e.key, &e.token, &e.deadline); err == nil {
			entries = append(entries, e)
		}
	}
	return entries, err
}

func (c client) Create(_ context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	err := os.WriteFile(c.path(entry{key: key.String()}), []byte(payload), 0o644)
	return fabric.Answer{Task: fabric.Task{ID: key.String(), Key: key}}, err
}

func (c client) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	entries, err := c.list(ctx)
	if err != nil {
		return fabric.Answer{}, err
	}
	for _, e := range entries {
		if time.Now().UnixNano() <= e.deadline {
			continue
		}
		claimed := entry{key: e.key, token: e.token + 1, deadline: time.Now().Add(lease).UnixNano()}
		if err := os.Rename(c.path(e), c.path(claimed)); !errors.Is(err, os.ErrNotExist) {
			task := fabric.Task{ID: e.key, Key: fabric.ParseKey(e.key)}
			return fabric.Answer{Task: task, Token: strconv.FormatInt(claimed.token, 10)}, err
		}
	}
	return fabric.Answer{}, fabric.ErrEmpty
}

func (c client) Heartbeat(ctx context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return fabric.Answer{}, c.asHolder(ctx, held, func(e entry) error {
		return os.Rename(c.path(e), c.path(entry{key: e.key, token: e.token, deadline: time.Now().Add(lease).UnixNano()}))
	})
}

func (c client) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return fabric.Answer{}, c.asHolder(ctx, held, func(e entry) error { return os.Remove(c.path(e)) })
}

// asHolder changes a task's file if the lease is still the task's latest.
func (c client) asHolder(ctx context.Context, held fabric.Lease, change func(entry) error) error {
	entries, err := c.list(ctx)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.key == held.Task.ID && strconv.FormatInt(e.token, 10) == held.Token {
			if err := change(e); !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return fmt.Errorf("%w: the task has no file with token %s", fabric.ErrRefused, held.Token)
}

func (client) Close() error { return nil }
