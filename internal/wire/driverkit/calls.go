package driverkit

import (
	"context"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Calls is a function that makes any kind of call. A client that embeds one has a
// method for every kind, and its profile lists those that the target lacks.
type Calls func(context.Context, fabric.Op, fabric.Request) (fabric.Answer, error)

// Create implements [fabric.Client].
func (c Calls) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	return c(ctx, fabric.OpCreate, fabric.Request{Task: fabric.Task{Key: key}, Payload: payload})
}

// CreateWith implements [fabric.OptionCreator].
func (c Calls) CreateWith(ctx context.Context, key fabric.Key, payload string, options fabric.CreateOptions) (fabric.Answer, error) {
	return c(ctx, fabric.OpCreate, fabric.Request{Task: fabric.Task{Key: key}, Payload: payload, Create: options})
}

// Admit implements [fabric.Admitter].
func (c Calls) Admit(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c(ctx, fabric.OpAdmit, fabric.Request{Task: task})
}

// Claim implements [fabric.Claimer].
func (c Calls) Claim(ctx context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	return c(ctx, fabric.OpClaim, fabric.Request{Task: task, Lease: lease})
}

// ClaimNext implements [fabric.Client].
func (c Calls) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	return c(ctx, fabric.OpClaimNext, fabric.Request{Lease: lease})
}

// Heartbeat implements [fabric.Heartbeater].
func (c Calls) Heartbeat(ctx context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return c(ctx, fabric.OpHeartbeat, fabric.Request{Task: held.Task, Token: held.Token, Lease: lease})
}

// Complete implements [fabric.Client].
func (c Calls) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c(ctx, fabric.OpComplete, fabric.Request{Task: held.Task, Token: held.Token})
}

// Release implements [fabric.Releaser].
func (c Calls) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c(ctx, fabric.OpRelease, fabric.Request{Task: held.Task, Token: held.Token})
}

// Fail implements [fabric.Failer].
func (c Calls) Fail(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c(ctx, fabric.OpFail, fabric.Request{Task: held.Task, Token: held.Token})
}

// Invalidate implements [fabric.Invalidator].
func (c Calls) Invalidate(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c(ctx, fabric.OpInvalidate, fabric.Request{Task: task})
}

// Get implements [fabric.Getter].
func (c Calls) Get(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c(ctx, fabric.OpGet, fabric.Request{Task: task})
}

// UserCalls adapts the replies of a user's own queries or scripts. A create that
// returns no id is known by its key, and a get that finds nothing says "missing".
func UserCalls(call Calls) Calls {
	return func(ctx context.Context, op fabric.Op, request fabric.Request) (fabric.Answer, error) {
		answer, err := call(ctx, op, request)
		switch key := request.Task.Key; {
		case op == fabric.OpCreate && err == nil:
			if answer.Task.Key = key; answer.Task.ID == "" {
				answer.Task.ID = key.String()
			}
		case op == fabric.OpGet && errors.Is(err, fabric.ErrRefused):
			return fabric.Answer{Status: fabric.StatusMissing, Waited: answer.Waited}, nil
		}
		return answer, err
	}
}

// OnlyDeadline returns the deadline of a context that nothing else ends while a call
// lasts, as an agent's is. A driver need not watch such a context.
func OnlyDeadline(ctx context.Context) (time.Time, bool) {
	if _, only := ctx.(interface{ EndsOnlyAtDeadline() }); only {
		return ctx.Deadline()
	}
	return time.Time{}, false
}
