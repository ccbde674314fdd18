package mcp

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

const (
	toolCreate     = "create_task"
	toolAdmit      = "admit_task"
	toolClaim      = "claim"
	toolClaimNext  = "claim_next"
	toolHeartbeat  = "heartbeat"
	toolComplete   = "complete"
	toolRelease    = "release"
	toolInvalidate = "invalidate_task"
	toolGet        = "get_task"
	toolList       = "list_tasks"
	toolWrite      = "write"
)

// invalidationReason is the same for probes, since a later refusal may quote it.
const invalidationReason = "obsolete: a leasesoak test task"

var (
	errNoTask     = errors.New("the answer holds no task")
	errOtherTask  = errors.New("the answer is about another task")
	errNoToken    = errors.New("the grant has no generation")
	errLaterToken = errors.New("the grant shows a later state of the task, so its generation may be another's")
	errEmpty      = fmt.Errorf(`%w: {"task":null}`, fabric.ErrEmpty)
	errDuplicate  = fmt.Errorf("%w: the server took the task for a duplicate of another", fabric.ErrFailed)
)

// client implements every optional interface; the profile says which tools a server lacks.
type client struct {
	session *mcpwire.Session
	surface *surface
	options *Options
	// mayHold, if set, is asked before each claim. Agents that only create or read never ask.
	mayHold func() error
}

// call is one tool call: first its arguments, then what it answered.
type call struct {
	arguments []byte
	reply     mcpwire.Reply
	answer    fabric.Answer
	view      taskView
}

var calls = sync.Pool{New: func() any { return new(call) }}

func newCall() *call {
	fresh := calls.Get().(*call)
	fresh.arguments = append(fresh.arguments[:0], '{')
	return fresh
}

// end returns the call's results, and recycles it unless the error may quote its reply.
func (c *call) end(err error) (fabric.Answer, error) {
	answer := c.answer
	if err == nil || err == errEmpty || err == errEmptyBatch { //nolint:errorlint // One that wraps them may quote.
		c.reply.Recycle()
		c.answer, c.view = fabric.Answer{}, taskView{}
		calls.Put(c)
	}
	return answer, err
}

// text adds an argument, unless it is empty.
func (c *call) text(key, value string) *call {
	if value != "" {
		c.arguments = mcpwire.AppendString(mcpwire.AppendKey(c.arguments, key), value)
	}
	return c
}

// words adds an argument of two texts with a space between, without making a third. The first must not be empty.
func (c *call) words(key, first, second string) *call {
	joint := len(c.text(key, first).arguments) - len(`"`)
	c.arguments = mcpwire.AppendString(c.arguments[:joint], second)
	c.arguments[joint] = ' '
	return c
}

func (c *call) seconds(seconds int64) *call {
	c.arguments = strconv.AppendInt(mcpwire.AppendKey(c.arguments, "lease_seconds"), seconds, 10)
	return c
}

func (c *client) holding(held fabric.Lease) *call {
	call := newCall().text("id", held.Task.ID)
	if c.surface.QuotedTokens || !isDecimal(held.Token) {
		return call.text("generation", held.Token)
	}
	call.arguments = append(mcpwire.AppendKey(call.arguments, "generation"), held.Token...)
	return call
}

// send calls a tool and classifies its errors. The id is that of the task concerned, or
// empty.
func (c *client) send(ctx context.Context, tool, id string, call *call) error {
	call.arguments = append(call.arguments, '}')
	reply := &call.reply
	err := c.session.CallToolInto(ctx, tool, call.arguments, reply)
	call.answer = fabric.Answer{Request: reply.Request, Replica: reply.Replica, Waited: reply.Waited, WireFault: reply.Fault}
	if err == nil && !reply.Tool.IsError {
		return nil
	}
	return c.classifyError(tool, id, reply, err)
}

// about calls a tool that answers with a task. If id is not empty, the answer must be
// about that task: any other answer does not prove that the call took effect.
func (c *client) about(ctx context.Context, tool, id string, call *call) error {
	if err := c.send(ctx, tool, id, call); err != nil {
		return err
	}
	call.view.readAnswer(call.reply.Tool.Unchecked)
	switch {
	case call.view.none && tool == toolClaimNext:
		return c.empty(call)
	case call.view.id == "":
		return c.quoting(errNoTask, call)
	case id != "" && call.view.id != id:
		return c.quoting(errOtherTask, call)
	}
	return nil
}

// quoting adds what the tool answered to an error.
func (c *client) quoting(err error, call *call) error {
	return httpconn.Quoting(err, c.session.Quote(call.reply.Words()))
}

// empty returns the error for a claim that found no task. The usual answer holds nothing
// but a null, so it shares one error value instead of building a new one that quotes it.
func (c *client) empty(call *call) error {
	if len(call.reply.Tool.Unchecked) <= len("{\n  \"task\": null\n}") {
		return errEmpty
	}
	return c.quoting(fabric.ErrEmpty, call)
}

func (c *client) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	return c.create(ctx, key, payload, newCall())
}

func (c *client) create(ctx context.Context, key fabric.Key, payload string, call *call) (fabric.Answer, error) {
	// The key is in the body too, or a server that deduplicates by body would keep one task.
	title := key.String()
	call.text("title", title).words("body", title, payload).text("domain", c.surface.Domain)
	err := c.about(ctx, toolCreate, "", call)
	if err == nil && call.view.deduplicated && call.view.task().Key != key {
		err = c.quoting(errDuplicate, call)
	}
	if err == nil {
		call.answer.Task = fabric.Task{ID: strings.Clone(call.view.id), Key: key}
	}
	return call.end(err)
}

func (c *client) Admit(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	call := newCall().text("id", task.ID)
	return call.end(c.about(ctx, toolAdmit, task.ID, call))
}

func (c *client) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	call := newCall().text("domain", c.surface.Domain)
	return call.end(c.claim(ctx, toolClaimNext, "", wholeSeconds(lease), call))
}

func (c *client) Claim(ctx context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	call := newCall().text("id", task.ID)
	return call.end(c.claim(ctx, toolClaim, task.ID, wholeSeconds(lease), call))
}

func (c *client) claim(ctx context.Context, tool, id string, seconds int64, call *call) error {
	if c.mayHold != nil {
		if err := c.mayHold(); err != nil {
			return err
		}
	}
	began := monotonic.Now()
	if err := c.about(ctx, tool, id, call.seconds(seconds)); err != nil {
		return err
	}
	return c.readGrant(call, seconds, began)
}

// readGrant fills in the answer from the view of a task that was granted.
func (c *client) readGrant(call *call, seconds int64, began time.Time) error {
	current := c.readLease(call, seconds, began)
	if c.surface.Tokens {
		token := call.view.token()
		if token == "" {
			return c.quoting(errNoToken, call)
		}
		if !current && call.view.beside.token == "" {
			return c.quoting(errLaterToken, call)
		}
		call.answer.Token = strings.Clone(token)
	}
	call.answer.Task = call.view.task()
	return nil
}

// readLease fills in the lease, and reports whether the answer shows the task as this call
// left it. It may not: a server can read the task again after changing it, and by then the
// task may have been invalidated, or have lapsed and been claimed by another agent.
func (c *client) readLease(call *call, seconds int64, began time.Time) (current bool) {
	call.answer.Lease = c.surface.grant(seconds)
	current = call.view.state() == fabric.StatusClaimed && time.Since(began) < call.answer.Lease
	if current {
		call.answer.Deadline, call.answer.DeadlineStep = call.view.deadline()
	}
	return current
}

func (c *client) Heartbeat(ctx context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	began, seconds := monotonic.Now(), wholeSeconds(lease)
	call := c.holding(held).seconds(seconds)
	err := c.about(ctx, toolHeartbeat, held.Task.ID, call)
	if err == nil {
		c.readLease(call, seconds, began)
	}
	return call.end(err)
}

func (c *client) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	call := c.holding(held).text("handoff", c.surface.Handoff)
	return call.end(c.about(ctx, toolComplete, held.Task.ID, call))
}

func (c *client) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	call := c.holding(held)
	return call.end(c.about(ctx, toolRelease, held.Task.ID, call))
}

func (c *client) Invalidate(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	call := newCall().text("id", task.ID).text("reason", invalidationReason)
	return call.end(c.about(ctx, toolInvalidate, task.ID, call))
}

// ElapsedAtLastReply tells an agent when its call ended.
func (c *client) ElapsedAtLastReply() time.Duration { return c.session.ElapsedAtLastReply() }

func (c *client) Close() error {
	c.session.Close()
	return nil
}
