package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

type loadedScript struct {
	Call
	lua *goredis.Script
}

// prepareScripts has the server compile every script, so that a mistake stops
// the run before it starts.
func (d *driver) prepareScripts(ctx context.Context, conn *goredis.Client, _ fabric.Run) (fabric.Profile, error) {
	guarantees, note := driverkit.UserGuarantees(0)
	_, guarantees.Admission = d.scripts[fabric.OpAdmit]
	profile := fabric.Profile{Guarantees: guarantees, Notes: []string{note}, Tokens: d.scripts[fabric.OpClaimNext].returns("token")}
	for op := range fabric.Ops() {
		given, configured := d.scripts[op]
		if !configured {
			profile.Lacks = append(profile.Lacks, op)
		} else if err := conn.ScriptLoad(ctx, given.Script).Err(); err != nil {
			return fabric.Profile{}, fmt.Errorf("%v: %w", op, err)
		}
	}
	return profile, nil
}

// scriptClient makes each call with one of the user's scripts.
type scriptClient struct {
	*session
	run     fabric.Run
	scripts map[fabric.Op]loadedScript
}

// input is what a call's placeholders stand for.
type input struct {
	held    fabric.Lease
	payload string
	lease   time.Duration
}

func (c *scriptClient) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	answer, err := c.call(ctx, fabric.OpCreate, input{held: fabric.Lease{Task: fabric.Task{Key: key}}, payload: payload})
	if err == nil {
		answer.Task = fabric.Task{ID: cmp.Or(answer.Task.ID, key.String()), Key: key}
	}
	return answer, err
}

func (c *scriptClient) Admit(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpAdmit, input{held: fabric.Lease{Task: task}})
}

func (c *scriptClient) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpClaimNext, input{lease: lease})
}

func (c *scriptClient) Claim(ctx context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpClaim, input{held: fabric.Lease{Task: task}, lease: lease})
}

func (c *scriptClient) Heartbeat(ctx context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpHeartbeat, input{held: held, lease: lease})
}

func (c *scriptClient) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpComplete, input{held: held})
}

func (c *scriptClient) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpRelease, input{held: held})
}

func (c *scriptClient) Invalidate(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpInvalidate, input{held: fabric.Lease{Task: task}})
}

func (c *scriptClient) Get(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	answer, err := c.call(ctx, fabric.OpGet, input{held: fabric.Lease{Task: task}})
	if errors.Is(err, fabric.ErrRefused) {
		return fabric.Answer{Status: fabric.StatusMissing}, nil
	}
	return answer, err
}

func (c *scriptClient) call(ctx context.Context, op fabric.Op, in input) (fabric.Answer, error) {
	given, configured := c.scripts[op]
	if !configured {
		return fabric.Answer{}, fmt.Errorf("%w: there is no script for %v", fabric.ErrFailed, op)
	}
	if err := c.ready(ctx); err != nil {
		return fabric.Answer{}, err
	}
	keys := make([]string, len(given.Keys))
	for i, text := range given.Keys {
		keys[i] = prefixOf(c.run) + c.fill(text, in)
	}
	args := make([]any, len(given.Args))
	for i, text := range given.Args {
		args[i] = c.fill(text, in)
	}
	// Run sends the script's text only after NOSCRIPT, when nothing has run.
	reply, err := given.lua.Run(ctx, c.conn, keys, args...).Result()
	if err != nil && !errors.Is(err, goredis.Nil) {
		return fabric.Answer{}, c.after(err)
	}
	return given.read(op, reply, in.held)
}

// fill replaces placeholders in one pass, so that a value stays text.
func (c *scriptClient) fill(text string, in input) string {
	lease := driverkit.RoundUp(cmp.Or(in.lease, c.run.Lease), time.Millisecond).Milliseconds()
	return placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		switch placeholder {
		case "{key}":
			return in.held.Task.Key.String()
		case "{id}":
			return cmp.Or(in.held.Task.ID, in.held.Task.Key.String())
		case "{token}":
			return in.held.Token
		case "{payload}":
			return in.payload
		case "{agent}":
			return c.agent.Name
		case "{lease}":
			return strconv.FormatFloat(float64(lease)/1000, 'f', -1, 64)
		case "{lease_ms}":
			return strconv.FormatInt(lease, 10)
		}
		return prefixOf(c.run)
	})
}
