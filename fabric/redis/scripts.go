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
	lua        *goredis.Script
	keys, args []template
}

func load(call Call) loadedScript {
	return loadedScript{call, goredis.NewScript(call.Script), templatesOf(call.Keys), templatesOf(call.Args)}
}

// prepareScripts has the server compile every script, so that a mistake stops
// the run before it starts.
func (d *driver) prepareScripts(ctx context.Context, conn *goredis.Client, _ fabric.Run) error {
	for op := range fabric.Ops() {
		if given, configured := d.scripts[op]; configured {
			if err := conn.ScriptLoad(ctx, given.Script).Err(); err != nil {
				return fmt.Errorf("%v: %w", op, err)
			}
		}
	}
	return nil
}

func (d *driver) scriptProfile() fabric.Profile {
	guarantees, note := driverkit.UserGuarantees(0)
	_, guarantees.Admission = d.scripts[fabric.OpAdmit]
	profile := fabric.Profile{Guarantees: guarantees, Notes: []string{note}, Tokens: d.scripts[fabric.OpClaimNext].returns("token"), FixedBatch: d.options.Batch}
	for op := range fabric.Ops() {
		if _, configured := d.scripts[op]; !configured {
			profile.Lacks = append(profile.Lacks, op)
		}
	}
	return profile
}

// scriptClient makes each call with one of the user's scripts.
type scriptClient struct {
	*session
	driverkit.Calls
	run     fabric.Run
	scripts map[fabric.Op]loadedScript
	options Options
	// batches says that the reply to a claim_next is a list of tasks.
	batches bool
}

// request is the arguments of any script.
type request struct {
	fabric.Request
	most int
}

func (c *scriptClient) call(ctx context.Context, op fabric.Op, in fabric.Request) (fabric.Answer, error) {
	given, configured := c.scripts[op]
	if !configured {
		return fabric.Answer{}, fmt.Errorf("%w: there is no script for %v", fabric.ErrFailed, op)
	}
	if op == fabric.OpClaimNext {
		answers, err := c.claim(ctx, in.Lease, 1)
		if err != nil {
			return fabric.Answer{}, err
		}
		if len(answers) > 1 {
			answers[0].WireFault = "a claim returned several tasks"
		}
		return answers[0], nil
	}
	reply, err := c.send(ctx, given, request{Request: in})
	switch {
	case err != nil:
		return fabric.Answer{}, err
	case in.Create.Unique != "":
		return given.readUnique(reply, in.Task.Key)
	}
	return given.read(op, reply, fabric.Lease{Task: in.Task, Token: in.Token})
}

func (c *scriptClient) send(ctx context.Context, given loadedScript, in request) (any, error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	keys := make([]string, len(given.Keys))
	for i, text := range given.keys {
		keys[i] = prefixOf(c.run) + c.fill(text, &in)
	}
	args := make([]any, len(given.Args))
	for i, text := range given.args {
		args[i] = c.fill(text, &in)
	}
	// Run sends the script's text only after NOSCRIPT, when nothing has run.
	reply, err := given.lua.Run(c.freshness.begin(ctx), c.conn, keys, args...).Result()
	if errors.Is(err, goredis.Nil) {
		err = nil
	}
	c.freshness.end(err)
	return reply, c.after(err)
}

// template is a text cut so that every second part is a placeholder.
type template []string

func templatesOf(texts []string) (templates []template) {
	for _, text := range texts {
		var parts template
		from := 0
		for _, found := range placeholderPattern.FindAllStringIndex(text, -1) {
			parts, from = append(parts, text[from:found[0]], text[found[0]:found[1]]), found[1]
		}
		templates = append(templates, append(parts, text[from:]))
	}
	return templates
}

// fill replaces placeholders in one pass, so that a value stays text.
func (c *scriptClient) fill(parts template, in *request) string {
	text := parts[0]
	for i := 1; i < len(parts); i += 2 {
		text += c.value(parts[i], in) + parts[i+1]
	}
	return text
}

func (c *scriptClient) value(placeholder string, in *request) string {
	lease := cmp.Or(in.Lease, c.run.Lease)
	switch placeholder {
	case "{id}":
		if in.Task.ID != "" {
			return in.Task.ID
		}
		fallthrough
	case "{key}":
		return in.Task.Key.String()
	case "{token}":
		return in.Token
	case "{payload}":
		return in.Payload
	case "{agent}":
		return c.agent.Name
	case "{lease}":
		return secondsOf(lease)
	case "{lease_ms}":
		return millisecondsOf(lease)
	case "{delay}":
		return secondsOf(in.Create.Delay)
	case "{delay_ms}":
		return millisecondsOf(in.Create.Delay)
	case "{group}":
		return in.Create.Group
	case "{unique}":
		return in.Create.Unique
	case "{priority}":
		return strconv.Itoa(in.Create.Priority)
	case "{max}":
		return strconv.Itoa(max(in.most, 1))
	}
	return prefixOf(c.run)
}

func secondsOf(length time.Duration) string {
	return strconv.FormatFloat(float64(driverkit.RoundUp(length, time.Millisecond).Milliseconds())/1000, 'f', -1, 64)
}

func millisecondsOf(length time.Duration) string {
	return strconv.FormatInt(driverkit.RoundUp(length, time.Millisecond).Milliseconds(), 10)
}
