package fabric

import (
	"context"
	"iter"
	"slices"
	"time"
)

// Op is a kind of call. Stored histories hold its number, so a new one goes last.
type Op uint8

// The kinds of call.
const (
	OpCreate Op = iota
	OpAdmit
	OpClaim
	OpClaimNext
	OpHeartbeat
	OpComplete
	OpRelease
	OpInvalidate
	OpGet
	OpFail

	// OpCount is how many kinds there are.
	OpCount = iota
)

// Role says who may make a call, and so when it may succeed.
type Role uint8

// The roles.
const (
	// RoleCreate makes a task, and RoleAdmit lets it be claimed.
	RoleCreate Role = iota + 1
	RoleAdmit
	// RoleGrant takes a lease on a free task.
	RoleGrant
	// RoleHolder needs the task's lease.
	RoleHolder
	// RoleAnyone changes an unfinished task, whoever holds it.
	RoleAnyone
	// RoleRead changes nothing.
	RoleRead
)

// Arguments is a set of the fields of a [Request].
type Arguments uint8

// The arguments that a call may take.
const (
	ArgTask Arguments = 1 << iota
	ArgToken
	ArgLease
	ArgPayload
)

// Request holds the arguments of any call.
type Request struct {
	Task    Task
	Token   string
	Lease   time.Duration
	Payload string
	// Create goes with the payload.
	Create CreateOptions
}

func (r *Request) held() Lease { return Lease{Task: r.Task, Token: r.Token} }

// ops is the one place that says what each kind of call is. The agents, the
// history and the checker all go by it.
var ops = [OpCount]opSpec{
	OpCreate:     {"create", RoleCreate, ArgTask | ArgPayload, StatusOpen, has[Client]},
	OpAdmit:      {"admit", RoleAdmit, ArgTask, StatusOpen, has[Admitter]},
	OpClaim:      {"claim", RoleGrant, ArgTask | ArgLease, StatusClaimed, has[Claimer]},
	OpClaimNext:  {"claim_next", RoleGrant, ArgLease, StatusClaimed, has[Client]},
	OpHeartbeat:  {"heartbeat", RoleHolder, ArgTask | ArgToken | ArgLease, StatusClaimed, has[Heartbeater]},
	OpComplete:   {"complete", RoleHolder, ArgTask | ArgToken, StatusCompleted, has[Client]},
	OpRelease:    {"release", RoleHolder, ArgTask | ArgToken, StatusOpen, has[Releaser]},
	OpInvalidate: {"invalidate", RoleAnyone, ArgTask, StatusInvalidated, has[Invalidator]},
	OpGet:        {"get", RoleRead, ArgTask, 0, has[Getter]},
	OpFail:       {"fail", RoleHolder, ArgTask | ArgToken, StatusOpen, has[Failer]},
}

type opSpec struct {
	name      string
	role      Role
	arguments Arguments
	leaves    Status
	// has reports whether a client has the call's method.
	has func(Client) bool
}

func has[C any](client Client) bool {
	_, is := client.(C)
	return is
}

var opNames = func() (names []string) {
	for _, op := range ops {
		names = append(names, op.name)
	}
	return names
}()

// Ops returns every kind of call.
func Ops() iter.Seq[Op] {
	return func(yield func(Op) bool) {
		for op := range Op(OpCount) {
			if !yield(op) {
				return
			}
		}
	}
}

func (o Op) String() string { return nameOf(opNames, o) }

// MarshalText returns the name that histories use.
func (o Op) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads a name in any letter case.
func (o *Op) UnmarshalText(text []byte) error { return parseName(opNames, string(text), o) }

// Role returns who may make the call.
func (o Op) Role() Role { return ops[o].role }

// Takes reports whether the call has an argument.
func (o Op) Takes(argument Arguments) bool { return ops[o].arguments&argument != 0 }

// Leaves returns the status that success gives a task, or zero for a read.
func (o Op) Leaves() Status { return ops[o].leaves }

// Send makes the call on a client that offers it.
func (o Op) Send(ctx context.Context, client Client, r Request) (answer Answer, err error) {
	switch o {
	case OpCreate:
		if r.Create != (CreateOptions{}) {
			answer, err = client.(OptionCreator).CreateWith(ctx, r.Task.Key, r.Payload, r.Create)
		} else {
			answer, err = client.Create(ctx, r.Task.Key, r.Payload)
		}
	case OpAdmit:
		answer, err = client.(Admitter).Admit(ctx, r.Task)
	case OpClaim:
		answer, err = client.(Claimer).Claim(ctx, r.Task, r.Lease)
	case OpClaimNext:
		answer, err = client.ClaimNext(ctx, r.Lease)
	case OpHeartbeat:
		answer, err = client.(Heartbeater).Heartbeat(ctx, r.held(), r.Lease)
	case OpComplete:
		answer, err = client.Complete(ctx, r.held())
	case OpRelease:
		answer, err = client.(Releaser).Release(ctx, r.held())
	case OpInvalidate:
		answer, err = client.(Invalidator).Invalidate(ctx, r.Task)
	case OpGet:
		answer, err = client.(Getter).Get(ctx, r.Task)
	case OpFail:
		answer, err = client.(Failer).Fail(ctx, r.held())
	default:
		// Returning no error would record a call that was never made as ok.
		panic("fabric: no method for " + o.String())
	}
	return answer, err
}

// Offers reports whether a client can make a kind of call on this target.
func (p Profile) Offers(client Client, op Op) bool {
	return ops[op].has(client) && !slices.Contains(p.Lacks, op)
}

// FeaturesOf returns the target's features that a client has the methods for.
func (p Profile) FeaturesOf(client Client) Features {
	_, creates := client.(OptionCreator)
	_, claims := client.(BatchClaimer)
	return p.Features & (featureIf(FeatureDelay|FeatureGroup|FeatureUnique|FeaturePriority, creates) | featureIf(FeatureBatch|FeatureWait, claims))
}
