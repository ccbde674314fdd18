package fabric

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Op is a kind of call.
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
)

var opNames = []string{"create", "admit", "claim", "claim_next", "heartbeat", "complete", "release", "invalidate", "get"}

func (o Op) String() string { return nameOf(opNames, o) }

// MarshalText returns the name that histories use.
func (o Op) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads a name in any letter case.
func (o *Op) UnmarshalText(text []byte) error { return parseName(opNames, string(text), o) }

// Outcome is how a call turned out. The zero value claims nothing.
type Outcome uint8

// The outcomes.
const (
	// Unknown calls may take effect, even after they returned.
	Unknown Outcome = iota
	// OK calls took effect.
	OK
	// Refused calls were turned down because of the task's state.
	Refused
	// Empty calls found nothing to claim.
	Empty
	// Failed calls surely had no effect, and say nothing of the task.
	Failed
)

var outcomeNames = []string{"unknown", "ok", "refused", "empty", "failed"}

func (o Outcome) String() string { return nameOf(outcomeNames, o) }

// MarshalText returns the name that histories use.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads a name in any letter case.
func (o *Outcome) UnmarshalText(text []byte) error { return parseName(outcomeNames, string(text), o) }

// A client returns or wraps one of these errors when it is certain of the
// outcome. Every other error is [Unknown].
var (
	ErrRefused = errors.New("refused")
	ErrEmpty   = errors.New("nothing to claim")
	ErrFailed  = errors.New("no effect")
	// ErrUnauthorized and ErrThrottled are failures that a run counts apart.
	ErrUnauthorized = fmt.Errorf("%w: unauthorized", ErrFailed)
	ErrThrottled    = fmt.Errorf("%w: throttled", ErrFailed)
	// ErrClientLost is a failure after which the agent must open a new client.
	ErrClientLost = fmt.Errorf("%w: the session is gone", ErrFailed)
)

// FullError says that the target has no more room for the run, and what to do
// about it. It ends the run. An error that wraps it has the outcome that it
// would have had without it.
type FullError string

func (e FullError) Error() string { return string(e) }

// OutcomeOf sorts a client's error.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return OK
	case errors.Is(err, ErrEmpty):
		return Empty
	case errors.Is(err, ErrRefused):
		return Refused
	case errors.Is(err, ErrFailed):
		return Failed
	}
	return Unknown
}

// Status is a task's state as read. The zero value means that none was given.
type Status uint8

// The states of a task.
const (
	StatusProposed Status = iota + 1
	StatusOpen
	StatusClaimed
	StatusCompleted
	StatusInvalidated
	StatusMissing
)

var statusNames = []string{"", "proposed", "open", "claimed", "completed", "invalidated", "missing"}

func (s Status) String() string { return nameOf(statusNames, s) }

// MarshalText returns the name that histories use.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a name in any letter case.
func (s *Status) UnmarshalText(text []byte) error { return parseName(statusNames, string(text), s) }

// Offers reports whether a client can make a kind of call on this target.
func (p Profile) Offers(client Client, op Op) bool {
	has := true
	switch op {
	case OpAdmit:
		_, has = client.(Admitter)
	case OpClaim:
		_, has = client.(Claimer)
	case OpHeartbeat:
		_, has = client.(Heartbeater)
	case OpRelease:
		_, has = client.(Releaser)
	case OpInvalidate:
		_, has = client.(Invalidator)
	case OpGet:
		_, has = client.(Getter)
	case OpCreate, OpClaimNext, OpComplete:
	}
	return has && !slices.Contains(p.Lacks, op)
}

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("invalid(%d)", uint8(value))
	}
	return names[value]
}

func parseName[T ~uint8](names []string, text string, into *T) error {
	index := slices.Index(names, strings.ToLower(strings.TrimSpace(text)))
	if index < 0 {
		return fmt.Errorf("%q is not one of %s", text, strings.TrimPrefix(strings.Join(names, ", "), ", "))
	}
	*into = T(index)
	return nil
}
