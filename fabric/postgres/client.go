package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

type client struct {
	driver *driver
	run    fabric.Run
	agent  fabric.Agent
	pool   *pool
	// reaper is nil if the user has none.
	reaper *reaper
}

// listingClient is a client whose options include list.
type listingClient struct{ *client }

func (c *client) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	arguments := c.arguments(fabric.Lease{Task: fabric.Task{Key: key}}, c.run.Lease)
	arguments["payload"] = []byte(payload)
	answer, err := c.call(ctx, fabric.OpCreate, arguments)
	if err == nil {
		answer.Task = fabric.Task{ID: cmp.Or(answer.Task.ID, key.String()), Key: key}
	}
	return answer, err
}

func (c *client) Admit(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpAdmit, c.arguments(fabric.Lease{Task: task}, c.run.Lease))
}

func (c *client) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	return c.claim(ctx, fabric.OpClaimNext, c.arguments(fabric.Lease{}, lease))
}

func (c *client) Claim(ctx context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	return c.claim(ctx, fabric.OpClaim, c.arguments(fabric.Lease{Task: task}, lease))
}

func (c *client) Heartbeat(ctx context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpHeartbeat, c.arguments(held, lease))
}

func (c *client) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpComplete, c.arguments(held, c.run.Lease))
}

func (c *client) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpRelease, c.arguments(held, c.run.Lease))
}

func (c *client) Invalidate(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c.call(ctx, fabric.OpInvalidate, c.arguments(fabric.Lease{Task: task}, c.run.Lease))
}

func (c *client) Get(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	answer, err := c.call(ctx, fabric.OpGet, c.arguments(fabric.Lease{Task: task}, c.run.Lease))
	if errors.Is(err, fabric.ErrRefused) {
		answer.Status = fabric.StatusMissing
		return answer, nil
	}
	return answer, err
}

func (c listingClient) List(ctx context.Context) ([]fabric.Answer, error) {
	returned, _, err := c.pool.run(ctx, c.agent, c.driver.list, c.arguments(fabric.Lease{}, c.run.Lease))
	if err != nil {
		return nil, err
	}
	answers := make([]fabric.Answer, 0, len(returned.rows))
	for _, listed := range returned.rows {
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

func (c *client) claim(ctx context.Context, op fabric.Op, arguments row) (fabric.Answer, error) {
	var reaperErr error
	if c.reaper != nil {
		reaperErr = c.reaper.behind()
	}
	answer, err := c.call(ctx, op, arguments)
	if reaperErr != nil && errors.Is(err, driverkit.Denial(op)) {
		err = reaperErr
	}
	return answer, err
}

func (c *client) call(ctx context.Context, op fabric.Op, arguments row) (fabric.Answer, error) {
	sql, configured := c.driver.calls[op]
	if !configured {
		return fabric.Answer{}, fmt.Errorf("%w: there is no SQL for %v", fabric.ErrFailed, op)
	}
	returned, waited, err := c.pool.run(ctx, c.agent, sql, arguments)
	var answer fabric.Answer
	if err == nil {
		answer, err = returned.answer(op)
	}
	answer.Waited = waited
	return answer, err
}

// answer reads only the columns that mean something for the call, so that
// RETURNING * does no harm.
func (r result) answer(op fabric.Op) (fabric.Answer, error) {
	var answer fabric.Answer
	var deadline pgtype.Timestamptz
	if text := r.first["deadline"]; text != nil && r.deadlineStep > 0 && deadline.Scan(string(text)) == nil && !deadline.Time.IsZero() {
		answer.Deadline, answer.DeadlineStep = deadline.Time, r.deadlineStep
	}
	switch op {
	case fabric.OpClaimNext, fabric.OpClaim:
		answer.Task, answer.Token = r.first.task(), string(r.first["token"])
		if len(r.rows) > 1 {
			answer.WireFault = "a claim returned several rows"
		}
	case fabric.OpGet:
		var err error
		if answer.Status, err = r.first.status(); err != nil {
			return fabric.Answer{}, driverkit.Failed(err)
		}
		if answer.Status != fabric.StatusClaimed {
			return fabric.Answer{Status: answer.Status}, nil
		}
		answer.Holder = string(r.first["holder"])
	case fabric.OpHeartbeat:
	default:
		answer = fabric.Answer{Task: fabric.Task{ID: string(r.first["id"])}}
	}
	return answer, nil
}

// task reads id and key, either of which stands in for the other.
func (r row) task() fabric.Task {
	id, key := string(r["id"]), string(r["key"])
	return fabric.Task{ID: cmp.Or(id, key), Key: fabric.ParseKey(cmp.Or(key, id))}
}

func (r row) status() (status fabric.Status, err error) {
	if err := status.UnmarshalText(r["status"]); err != nil {
		return 0, fmt.Errorf("status %w", err)
	}
	if status == 0 {
		return 0, errors.New("status is NULL or blank")
	}
	return status, nil
}

// precisionOf returns the unit of a timestamptz column, and zero for any other.
func precisionOf(field pgconn.FieldDescription) time.Duration {
	if field.DataTypeOID != pgtype.TimestamptzOID {
		return 0
	}
	step := time.Microsecond
	for digits := field.TypeModifier; digits >= 0 && digits < 6; digits++ {
		step *= 10
	}
	return step
}

func (c *client) arguments(held fabric.Lease, lease time.Duration) row {
	arguments := runArguments(fabric.Run{ID: c.run.ID, Lease: lease})
	key := held.Task.Key.String()
	arguments["agent"] = []byte(c.agent.Name)
	arguments["key"] = []byte(key)
	arguments["id"] = []byte(cmp.Or(held.Task.ID, key))
	if held.Token != "" {
		arguments["token"] = []byte(held.Token)
	}
	return arguments
}

// runArguments are the parameters that every statement may use.
func runArguments(run fabric.Run) row {
	lease := driverkit.RoundUp(run.Lease, time.Millisecond)
	return row{
		"run":      []byte(run.ID),
		"lease":    strconv.AppendFloat(nil, float64(lease.Milliseconds())/1000, 'f', -1, 64),
		"lease_ms": strconv.AppendInt(nil, lease.Milliseconds(), 10),
	}
}
