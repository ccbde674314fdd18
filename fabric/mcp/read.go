package mcp

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/jsonscan"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// maxListing is the size limit in bytes of a list_tasks reply, which has no pages.
const maxListing = 256 << 20

func (c *client) Get(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	call := newCall().text("id", task.ID)
	err := c.about(ctx, toolGet, task.ID, call)
	if errors.Is(err, errNoSuchTask) || call.view.none {
		call.answer.Status = fabric.StatusMissing
		return call.end(nil)
	}
	if err == nil {
		c.describe(&call.view, &call.answer)
	}
	return call.end(err)
}

// describe leaves out the holder and the deadline that a server keeps showing after a lease.
func (c *client) describe(view *taskView, answer *fabric.Answer) {
	if c.surface.Extended && view.status == fabric.StatusDead.String() {
		answer.Status = fabric.StatusDead
	} else if answer.Status = view.state(); answer.Status == fabric.StatusClaimed {
		answer.Holder = c.surface.agentOf(view.holder)
		answer.Deadline, answer.DeadlineStep = view.deadline()
	}
}

// List asks for each unfinished state in turn, so as never to list the finished tasks.
func (c *client) List(ctx context.Context) ([]fabric.Answer, error) {
	c.session.Limit = maxListing
	defer func() { c.session.Limit = mcpwire.MaxReply }()
	var answers []fabric.Answer
	seen := map[string]bool{}
	for _, status := range c.surface.Unfinished {
		tasks, err := c.list(ctx, status)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", toolList, err)
		}
		for _, task := range tasks.ForEach {
			var view taskView
			if view.readTask(new(jsonscan.New(task.Raw))); view.id == "" {
				return nil, fmt.Errorf("%s: a listed task has no id", toolList)
			}
			if !view.finished() && !seen[view.id] {
				answer := fabric.Answer{Task: view.task()}
				c.describe(&view, &answer)
				answers, seen[answer.Task.ID] = append(answers, answer), true
			}
		}
	}
	return answers, nil
}

func (c *client) list(ctx context.Context, status string) (gjson.Result, error) {
	call := newCall().text("domain", c.surface.Domain).text("status", status)
	err := c.send(ctx, toolList, "", call)
	payload := call.reply.Tool.Payload()
	if err != nil {
		return gjson.Result{}, err
	}
	// A bare list cannot be structuredContent in the legacy era, so frameworks wrap it as result.
	for _, tasks := range []gjson.Result{payload, payload.Get("tasks"), payload.Get("result")} {
		if tasks.IsArray() {
			return tasks, nil
		}
	}
	return gjson.Result{}, c.quoting(errNoTasks, call)
}

// readClock makes a harmless call, so that the first real one can state its send time.
func (c *client) readClock(ctx context.Context) error {
	_, err := c.Get(ctx, fabric.Task{ID: "leasesoak-clock"})
	if c.session.KnowsClock() {
		return nil
	}
	if err == nil {
		err = errors.New("the server no longer tells its time")
	}
	return err
}
