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
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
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
	driverkit.Calls
	run     fabric.Run
	scripts map[fabric.Op]loadedScript
}

func (c *scriptClient) call(ctx context.Context, op fabric.Op, in fabric.Request) (fabric.Answer, error) {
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
	return given.read(op, reply, fabric.Lease{Task: in.Task, Token: in.Token})
}

// fill replaces placeholders in one pass, so that a value stays text.
func (c *scriptClient) fill(text string, in fabric.Request) string {
	lease := driverkit.RoundUp(cmp.Or(in.Lease, c.run.Lease), time.Millisecond).Milliseconds()
	return placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		switch placeholder {
		case "{key}":
			return in.Task.Key.String()
		case "{id}":
			return cmp.Or(in.Task.ID, in.Task.Key.String())
		case "{token}":
			return in.Token
		case "{payload}":
			return in.Payload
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
