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
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

type client struct {
	driverkit.Calls
	driver *driver
	run    fabric.Run
	agent  fabric.Agent
	pool   *pool
	// reaper is nil if the user has none.
	reaper *reaper
}

// listingClient is a client whose options include list.
type listingClient struct{ *client }

func (c listingClient) List(ctx context.Context) ([]fabric.Answer, error) {
	returned, _, err := c.pool.run(ctx, c.agent, c.driver.list, c.arguments(fabric.Request{}))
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

func (c *client) call(ctx context.Context, op fabric.Op, request fabric.Request) (fabric.Answer, error) {
	sql, configured := c.driver.calls[op]
	if !configured {
		return fabric.Answer{}, fmt.Errorf("%w: there is no SQL for %v", fabric.ErrFailed, op)
	}
	var reaperErr error
	if op.Role() == fabric.RoleGrant && c.reaper != nil {
		reaperErr = c.reaper.behind()
	}
	arguments := c.arguments(request)
	if op.Takes(fabric.ArgPayload) {
		arguments["payload"] = []byte(request.Payload)
	}
	returned, waited, err := c.pool.run(ctx, c.agent, sql, arguments)
	var answer fabric.Answer
	if err == nil {
		answer, err = returned.answer(op)
	}
	// While the reaper is behind, a refusal says nothing about the user's SQL.
	if reaperErr != nil && errors.Is(err, driverkit.Denial(op)) {
		err = reaperErr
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

func (c *client) arguments(request fabric.Request) row {
	arguments := runArguments(fabric.Run{ID: c.run.ID, Lease: cmp.Or(request.Lease, c.run.Lease)})
	key := request.Task.Key.String()
	arguments["agent"] = []byte(c.agent.Name)
	arguments["key"] = []byte(key)
	arguments["id"] = []byte(cmp.Or(request.Task.ID, key))
	if request.Token != "" {
		arguments["token"] = []byte(request.Token)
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
