package mcp

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

var (
	holderTools = []string{toolHeartbeat, toolRelease, toolComplete}
	everyChange = slices.Concat(holderTools, []string{toolClaim, toolAdmit, toolInvalidate})
)

// refusalCase is a state of a task in which some calls have to be refused.
type refusalCase struct {
	// needs are the optional tools that setUp uses, and refuses those to provoke.
	needs, refuses []string
	// setUp brings a probe task into that state.
	setUp func(context.Context) (refusalProbe, error)
}

// refusalProbe is a probe task that has been set up for a refusalCase, and the client that calls about it.
type refusalProbe struct {
	by   *client
	held fabric.Lease
	// title is the task's, which an error may quote.
	title string
}

func (g grant) as(by *client) refusalProbe { return refusalProbe{by, g.held, g.view.title} }

// refusalCases returns the cases that can be set up without waiting for a lease to lapse.
func (s *preparation) refusalCases() []refusalCase {
	// after has s.first claim a task and use a tool on it. A successor then claims it, if there is one.
	after := func(tool string, successor, caller *client) func(context.Context) (refusalProbe, error) {
		return func(ctx context.Context) (refusalProbe, error) {
			got, err := s.takeProbe(ctx, s.first, s.longestAsked)
			if err == nil && tool != "" {
				_, err = s.use(ctx, s.first, tool, got.held)
			}
			if err == nil && successor != nil {
				_, err = s.claimProbe(ctx, successor, got.view.id, s.longestAsked)
			}
			return got.as(caller), err
		}
	}
	release := []string{toolRelease}
	refusalCases := []refusalCase{
		{nil, []string{toolClaim, toolAdmit}, after("", nil, s.first)},
		{nil, []string{toolClaim}, after("", nil, s.stranger)},
		{release, append([]string{toolAdmit}, holderTools...), after(toolRelease, nil, s.first)},
		{nil, everyChange, after(toolComplete, nil, s.first)},
		{nil, holderTools, after(toolComplete, nil, s.stranger)},
		{[]string{toolInvalidate}, everyChange, after(toolInvalidate, nil, s.first)},
	}
	if !s.profile.Guarantees.SharedHolders {
		refusalCases = append(refusalCases, refusalCase{nil, holderTools, after("", nil, s.stranger)}, refusalCase{release, holderTools, after(toolRelease, s.stranger, s.first)})
	}
	if s.surface.Tokens {
		refusalCases = append(refusalCases, refusalCase{release, holderTools, after(toolRelease, s.first, s.first)})
	}
	if s.profile.Guarantees.Admission {
		refusalCases = append(refusalCases, refusalCase{nil, []string{toolClaim}, func(ctx context.Context) (refusalProbe, error) {
			view, err := s.createProbe(ctx, s.surface.Domain)
			return refusalProbe{s.first, withoutToken(view.id), view.title}, err
		}})
	}
	return refusalCases
}

// missingCase uses an id that no task has. Only get_task can confirm that, so it is called
// first, and the tools that change a task are tried only if it found none.
func (s *preparation) missingCase() refusalCase {
	absent := refusalProbe{by: s.first, held: s.yardstick.held}
	absent.held.Task.ID = unusedID(absent.held.Task.ID)
	return refusalCase{[]string{toolGet}, append([]string{toolGet}, everyChange...), func(context.Context) (refusalProbe, error) { return absent, nil }}
}

// unusedID makes up an id in the form of a real one, since a server answers a malformed id
// differently. It assumes that a long id is random, and that a short one is a counter.
func unusedID(id string) string {
	const shortestRandom, filler = 16, "9999999"
	if len(id) >= shortestRandom {
		id = id[:len(id)-len(filler)]
	}
	return id + filler
}

// longestLapse is the longest lease that Prepare waits out.
const longestLapse = 30 * time.Second

// expiringProbes are probe tasks whose leases are running out.
type expiringProbes struct {
	grants []grant
	// over is when the last has surely lapsed.
	over time.Time
}

// beginLapses claims tasks for the shortest lease that the server grants. It
// returns none where that is too long to wait for.
func (s *preparation) beginLapses(ctx context.Context) (expiringProbes, error) {
	const tasks = 4
	var begun expiringProbes
	lengths := []int64{1, 10, s.surface.Asked}
	for len(begun.grants) < tasks {
		got, err := s.takeProbe(ctx, s.first, min(lengths[0], s.surface.Asked))
		if argumentsRejected(err) && len(lengths) > 1 {
			lengths = lengths[1:]
			continue
		} else if err != nil {
			return expiringProbes{}, err
		}
		over := s.surelyOver(got)
		// Half of Prepare's time is kept for the rest of it.
		deadline, bounded := ctx.Deadline()
		if wait := time.Until(over); wait > s.driver.longestLapse+3*time.Second || bounded && wait > time.Until(deadline)/2 {
			return expiringProbes{}, nil
		}
		begun = expiringProbes{append(begun.grants, got), over}
	}
	return begun, nil
}

// surelyOver tells when a lease ends from its deadline's distance to that of the yardstick.
func (s *preparation) surelyOver(got grant) time.Time {
	margin := 20 * time.Millisecond
	if s.wholeSeconds {
		margin += time.Second
	}
	if slack := s.profile.Guarantees.ExpirySlack; slack <= longestLapse {
		margin += slack
	}
	latest := got.received.Add(s.profile.Lease)
	deadline, _ := got.view.deadline()
	if known, _ := s.yardstick.view.deadline(); s.driver.options.FixedLease == 0 && !known.IsZero() && !deadline.IsZero() {
		latest = s.yardstick.received.Add(s.profile.Lease + deadline.Sub(known))
	}
	return latest.Add(margin)
}

var errNoneLapsed = lastError{errors.New("no lapsed probe task is left")}

// lapsedCases are a lapsed lease, and one whose task a stranger has claimed since.
func (s *preparation) lapsedCases(lapsed []grant) []refusalCase {
	next := func(context.Context) (refusalProbe, error) {
		if len(lapsed) == 0 {
			return refusalProbe{}, errNoneLapsed
		}
		got := lapsed[0]
		lapsed = lapsed[1:]
		return got.as(s.first), nil
	}
	reclaimed := func(ctx context.Context) (refusalProbe, error) {
		task, err := next(ctx)
		if err == nil {
			_, err = s.claimProbe(ctx, s.stranger, task.held.Task.ID, s.longestAsked)
		}
		return task, err
	}
	if s.profile.Guarantees.SharedHolders {
		return []refusalCase{{nil, holderTools, next}}
	}
	return []refusalCase{{nil, holderTools, next}, {nil, holderTools, reclaimed}}
}
