package sqlqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

const severalRows = "a claim returned several rows"

type client struct {
	driverkit.Calls
	queue *Queue
	run   fabric.Run
	agent fabric.Agent
	pool  *pool
	// reaper is nil if the user has none.
	reaper *reaper
	// batches says that each row of a claim_next is a task.
	batches bool
	// insertIDs, if set, says how sure it is that a create which returns no id has it from its INSERT.
	insertIDs string
	room      valueRoom
}

// listingClient is a client whose options include list.
type listingClient struct{ *client }

func (c listingClient) List(ctx context.Context) ([]fabric.Answer, error) {
	returned, _, err := c.pool.run(ctx, c.agent, c.queue.list, input{arguments: c.arguments(fabric.Request{})})
	if err != nil {
		return nil, err
	}
	answers := make([]fabric.Answer, 0, returned.rowCount())
	for i := range returned.rowCount() {
		listed := returned.last.row(i)
		if listed.allNull() {
			continue // An outer join or a function found nothing.
		}
		status, err := listed.status()
		if err != nil {
			return nil, fmt.Errorf("list: %w", err)
		}
		answers = append(answers, fabric.Answer{Task: listed.task(), Status: status})
	}
	return answers, nil
}

// Close leaves the connections, which are shared, to the driver.
func (c *client) Close() error { return nil }

func (c *client) ClaimBatch(ctx context.Context, lease time.Duration, options fabric.ClaimOptions) ([]fabric.Answer, error) {
	arguments := c.arguments(fabric.Request{Lease: lease})
	arguments.claim = options
	returned, waited, err := c.send(ctx, fabric.OpClaimNext, input{arguments: arguments, batch: c.batches})
	if err != nil {
		return []fabric.Answer{{Waited: waited}}, err
	}
	if !c.batches {
		returned.tasks = []row{returned.first}
	}
	answers := make([]fabric.Answer, len(returned.tasks))
	for i, task := range returned.tasks {
		answers[i] = c.leaseIn(task, returned.deadlineStep)
		answers[i].Task, answers[i].Token, answers[i].Waited = task.task(), task.text("token"), waited
	}
	if !c.batches && returned.rowCount() > 1 {
		answers[0].WireFault = severalRows
	}
	return answers, nil
}

func (c *client) call(ctx context.Context, op fabric.Op, request fabric.Request) (fabric.Answer, error) {
	if op == fabric.OpClaimNext {
		answers, err := c.ClaimBatch(ctx, request.Lease, fabric.ClaimOptions{Max: 1})
		if len(answers) > 1 {
			answers[0].WireFault = severalRows
		}
		return answers[0], err
	}
	returned, waited, err := c.send(ctx, op, input{arguments: c.arguments(request)})
	var answer fabric.Answer
	if err == nil {
		answer, err = c.answer(op, request, returned)
	}
	answer.Waited = waited
	return answer, err
}

func (c *client) send(ctx context.Context, op fabric.Op, in input) (result, time.Duration, error) {
	sql, configured := c.queue.calls[op]
	if !configured {
		return result{}, 0, fmt.Errorf("%w: there is no SQL for %v", fabric.ErrFailed, op)
	}
	in.room = &c.room
	var reaperErr error
	if op.Role() == fabric.RoleGrant && c.reaper != nil {
		reaperErr = c.reaper.behind()
	}
	returned, waited, err := c.pool.run(ctx, c.agent, sql, in)
	// While the reaper is behind, a refusal says nothing about the user's SQL.
	if reaperErr != nil && errors.Is(err, driverkit.Denial(op)) {
		err = reaperErr
	}
	return returned, waited, err
}

// answer reads only the columns that mean something for the call, so that
// RETURNING * does no harm.
func (c *client) answer(op fabric.Op, request fabric.Request, r result) (fabric.Answer, error) {
	answer := c.leaseIn(r.first, r.deadlineStep)
	switch op {
	case fabric.OpCreate:
		return c.created(request, r)
	case fabric.OpClaim:
		answer.Task, answer.Token = r.first.task(), r.first.text("token")
		if r.rowCount() > 1 {
			answer.WireFault = severalRows
		}
	case fabric.OpGet:
		var err error
		if answer.Status, err = r.first.status(); err != nil {
			return fabric.Answer{}, driverkit.Failed(err)
		}
		if answer.Status != fabric.StatusClaimed {
			return fabric.Answer{Status: answer.Status}, nil
		}
		answer.Holder = r.first.text("holder")
	case fabric.OpHeartbeat:
	default:
		answer = fabric.Answer{Task: fabric.Task{ID: r.first.text("id")}}
	}
	return answer, nil
}

func (c *client) created(request fabric.Request, r result) (fabric.Answer, error) {
	// Some queues answer a duplicate with the job that they already have.
	if request.Create.Unique != "" {
		if stored := r.first.task().Key; stored != (fabric.Key{}) && stored != request.Task.Key {
			return fabric.Answer{}, fmt.Errorf("%w: the row returned is that of %v", fabric.ErrRefused, stored)
		}
	}
	id := r.first.text("id")
	if id == "" && c.insertIDs != "" {
		if id = r.insertID; id == "" && c.insertIDs == certain {
			return fabric.Answer{}, errors.New("create returned no id, and its INSERT was given none")
		}
	}
	return fabric.Answer{Task: fabric.Task{ID: id}}, nil
}

// leaseIn returns an answer that has the row's deadline, if there is one.
func (c *client) leaseIn(r row, step time.Duration) fabric.Answer {
	if text := r.value("deadline"); text != nil && step > 0 {
		if deadline := c.queue.dialect.ParseTime(text); !deadline.IsZero() {
			return fabric.Answer{Deadline: deadline, DeadlineStep: step}
		}
	}
	return fabric.Answer{}
}

// task reads id and key, either of which stands in for the other.
func (r row) task() fabric.Task {
	id, key := r.text("id"), r.text("key")
	return fabric.Task{ID: cmp.Or(id, key), Key: fabric.ParseKey(cmp.Or(key, id))}
}

func (r row) hasTask() bool { return len(r.value("id")) > 0 || len(r.value("key")) > 0 }

func (r row) status() (status fabric.Status, err error) {
	if err := status.UnmarshalText(r.value("status")); err != nil {
		return 0, fmt.Errorf("status %w", err)
	}
	if status == 0 {
		return 0, errors.New("status is NULL or blank")
	}
	return status, nil
}
