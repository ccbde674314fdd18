package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// ask makes one of Prepare's calls about a task, once.
func (s *preparation) ask(ctx context.Context, by *client, tool, id string, call *call) (taskView, error) {
	err := s.adaptiveTimeout.run(ctx, func(ctx context.Context) error { return by.about(ctx, tool, id, call) })
	if err != nil {
		return call.view, fmt.Errorf("%s: %w", tool, err)
	}
	return call.view, nil
}

// use calls any tool that takes a task's id, as an agent would.
func (s *preparation) use(ctx context.Context, by *client, tool string, held fabric.Lease) (taskView, error) {
	if !slices.Contains(holderTools, tool) {
		held.Token = ""
	}
	call := by.holding(held)
	switch tool {
	case toolClaim, toolHeartbeat:
		call.seconds(wholeSeconds(s.run.Lease))
	case toolComplete:
		call.text("handoff", s.surface.Handoff)
	case toolInvalidate:
		call.text("reason", invalidationReason)
	}
	view, err := s.ask(ctx, by, tool, held.Task.ID, call)
	if err == nil && (tool == toolComplete || tool == toolInvalidate) {
		s.forget(held.Task.ID)
	}
	return view, err
}

// withoutToken presents a task without a token.
func withoutToken(id string) fabric.Lease { return fabric.Lease{Task: fabric.Task{ID: id}} }

// createProbe makes a task with the run's key number 0, and a text that no server can deduplicate.
func (s *preparation) createProbe(ctx context.Context, domain string) (view taskView, err error) {
	err = retry(ctx, func() error {
		title := fabric.Key{Run: s.run.ID}.String() + " " + rand.Text()
		view, err = s.ask(ctx, s.first, toolCreate, "", newCall().text("title", title).text("body", title).text("domain", domain))
		if err == nil && view.deduplicated && view.title != title {
			return fmt.Errorf("%s: %w", toolCreate, errDuplicate)
		}
		return err
	})
	if err == nil {
		s.unfinished = append(s.unfinished, view.id)
	}
	return view, err
}

// openProbe makes a probe task that can be claimed. After a call that went
// wrong a task's state is in doubt, so each attempt has a new one.
func (s *preparation) openProbe(ctx context.Context) (view taskView, err error) {
	err = retry(ctx, func() error {
		if view, err = s.createProbe(ctx, s.surface.Domain); err == nil && s.profile.Guarantees.Admission {
			view, err = s.use(ctx, s.first, toolAdmit, withoutToken(view.id))
		}
		return err
	})
	return view, err
}

// grant is a lease on a probe task, with when it was asked for and answered.
type grant struct {
	by             *client
	held           fabric.Lease
	view           taskView
	sent, received time.Time
}

func (s *preparation) claimProbe(ctx context.Context, by *client, id string, seconds int64) (grant, error) {
	got := grant{by: by, held: withoutToken(id), sent: time.Now()}
	var err error
	got.view, err = s.ask(ctx, by, toolClaim, id, newCall().text("id", id).seconds(seconds))
	if got.received = time.Now(); err != nil {
		return got, err
	}
	if s.surface.Tokens {
		if got.held.Token = got.view.token(); got.held.Token == "" {
			return got, lastError{fmt.Errorf("%s: %w, though heartbeat takes one", toolClaim, errNoToken)}
		}
		s.profile.Guarantees.OpaqueTokens = s.profile.Guarantees.OpaqueTokens || !isDecimal(got.held.Token)
	}
	if holder := got.view.holder; !slices.Contains(s.names, holder) {
		s.names = append(s.names, holder)
	}
	s.grants[id], s.longestAsked = got, max(s.longestAsked, seconds)
	return got, nil
}

// takeProbe makes a probe task and claims it.
func (s *preparation) takeProbe(ctx context.Context, by *client, seconds int64) (got grant, err error) {
	err = retry(ctx, func() error {
		view, err := s.openProbe(ctx)
		if err == nil {
			got, err = s.claimProbe(ctx, by, view.id, seconds)
		}
		return err
	})
	return got, err
}

// finish completes a probe task if it can, and otherwise leaves it to
// finishLeftovers. Whether complete works is for the run to judge.
func (s *preparation) finish(ctx context.Context, got grant) {
	_, _ = s.use(ctx, got.by, toolComplete, got.held)
}

// discard tries once to finish a probe task in whatever state it is.
func (s *preparation) discard(ctx context.Context, id string) error {
	if s.has(toolInvalidate) {
		_, err := s.use(ctx, s.first, toolInvalidate, withoutToken(id))
		return err
	}
	if got, claimed := s.grants[id]; claimed && (got.by == s.first || got.by == s.stranger) {
		if _, err := s.use(ctx, got.by, toolComplete, got.held); err == nil {
			return nil
		}
	} else if s.profile.Guarantees.Admission {
		// If this fails, so does the claim.
		_, _ = s.use(ctx, s.first, toolAdmit, withoutToken(id))
	}
	got, err := s.claimProbe(ctx, s.first, id, wholeSeconds(s.run.Lease))
	if err != nil && s.has(toolGet) {
		// One of the two may hold the task already, by a claim whose answer was lost.
		view, _ := s.use(ctx, s.first, toolGet, withoutToken(id))
		got.held.Token = view.token()
	}
	if _, err = s.use(ctx, s.first, toolComplete, got.held); err != nil && s.stranger != nil {
		_, err = s.use(ctx, s.stranger, toolComplete, got.held)
	}
	return err
}

func (s *preparation) forget(id string) {
	s.unfinished = slices.DeleteFunc(s.unfinished, func(other string) bool { return other == id })
}

// listProbes returns the ids of this run's unfinished probe tasks.
func (s *preparation) listProbes(ctx context.Context) (ids []string, err error) {
	var tasks []fabric.Answer
	err = s.adaptiveTimeout.retry(ctx, func(ctx context.Context) error {
		tasks, err = s.first.List(ctx)
		return err
	})
	for _, listed := range tasks {
		if listed.Task.Key == (fabric.Key{Run: s.run.ID}) {
			ids = append(ids, listed.Task.ID)
		}
	}
	return ids, err
}

// finishLeftovers finishes every probe task. The list adds those whose create
// went unanswered, and those of an interrupted Prepare of this run. One that
// cannot be finished stops nothing: an agent that is given it will complete it.
func (s *preparation) finishLeftovers(ctx context.Context) error {
	listed, err := s.listProbes(ctx)
	if err != nil {
		return err
	}
	failures := 0
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append(listed, s.unfinished...)))) {
		err := retry(ctx, func() error {
			err := s.discard(ctx, id)
			if err != nil {
				if left, failure := s.listProbes(ctx); failure != nil || !slices.Contains(left, id) {
					return failure
				}
			}
			return err
		})
		if err == nil {
			s.forget(id)
		} else if failures++; failures == maxSetbacks {
			break
		}
	}
	if failures > 0 {
		s.note("Some probe tasks could not be finished before the load.")
	}
	return ctx.Err()
}
