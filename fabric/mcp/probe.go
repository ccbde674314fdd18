package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// ask makes one of Prepare's calls about a task.
func ask(ctx context.Context, by *client, tool, id string, call *call) (taskView, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := by.about(ctx, tool, id, call)
	view := call.view
	if _, err := call.end(err); err != nil {
		return view, fmt.Errorf("%s: %w", tool, err)
	}
	return view, nil
}

// createProbe makes a task with the run's key number 0, and a text that no server can deduplicate.
func (s *survey) createProbe(ctx context.Context, domain string) (taskView, error) {
	title := fabric.Key{Run: s.run.ID}.String() + " " + rand.Text()
	view, err := ask(ctx, s.first, toolCreate, "", newCall().text("title", title).text("body", title).text("domain", domain))
	if err == nil && view.deduplicated && view.title != title {
		err = fmt.Errorf("%s: %w", toolCreate, errDuplicate)
	}
	if err == nil {
		s.unfinished = append(s.unfinished, view.id)
	}
	return view, err
}

// openProbe makes a probe task that can be claimed.
func (s *survey) openProbe(ctx context.Context) (id string, err error) {
	view, err := s.createProbe(ctx, s.surface.Domain)
	if err == nil && s.profile.Guarantees.Admission {
		_, err = ask(ctx, s.first, toolAdmit, view.id, newCall().text("id", view.id))
	}
	return view.id, err
}

// grant is a lease on a probe task, with when it was asked for and answered.
type grant struct {
	held           fabric.Lease
	view           taskView
	sent, received time.Time
}

func (s *survey) claimProbe(ctx context.Context, by *client, id string, seconds int64) (grant, error) {
	got := grant{sent: time.Now()}
	var err error
	got.view, err = ask(ctx, by, toolClaim, id, newCall().text("id", id).seconds(seconds))
	got.received = time.Now()
	got.held.Task.ID = id
	if err != nil || !s.surface.Tokens {
		return got, err
	}
	if got.held.Token = got.view.beside.token; got.held.Token == "" {
		got.held.Token = got.view.inside.token
	}
	if got.held.Token == "" {
		return got, fmt.Errorf("%s: %w, though heartbeat takes one", toolClaim, errNoToken)
	}
	if !isDecimal(got.held.Token) {
		s.profile.Guarantees.OpaqueTokens = true
	}
	return got, nil
}

// takeProbe makes a probe task and claims it.
func (s *survey) takeProbe(ctx context.Context, by *client, seconds int64) (grant, error) {
	id, err := s.openProbe(ctx)
	if err != nil {
		return grant{}, err
	}
	return s.claimProbe(ctx, by, id, seconds)
}

// finish completes a probe task. A refusal is for the run to judge, not for Prepare.
func (s *survey) finish(ctx context.Context, by *client, held fabric.Lease) error {
	id := held.Task.ID
	_, err := ask(ctx, by, toolComplete, id, by.holding(held).text("handoff", s.surface.Handoff))
	if fabric.OutcomeOf(err) == fabric.Refused {
		return s.discard(ctx, id)
	}
	if err == nil {
		s.forget(id)
	}
	return err
}

// discard finishes a probe task in whatever state it is.
func (s *survey) discard(ctx context.Context, id string) error {
	var err error
	if s.has(toolInvalidate) {
		_, err = ask(ctx, s.first, toolInvalidate, id, newCall().text("id", id).text("reason", "obsolete: a leasesoak probe"))
	} else {
		if s.profile.Guarantees.Admission {
			// If this fails, so does the claim.
			_, _ = ask(ctx, s.first, toolAdmit, id, newCall().text("id", id))
		}
		var got grant
		if got, err = s.claimProbe(ctx, s.first, id, wholeSeconds(s.run.Lease)); err == nil {
			_, err = ask(ctx, s.first, toolComplete, id, s.first.holding(got.held).text("handoff", s.surface.Handoff))
		}
	}
	if err != nil {
		return fmt.Errorf("finishing a probe task: %w", err)
	}
	s.forget(id)
	return nil
}

func (s *survey) forget(id string) {
	s.unfinished = slices.DeleteFunc(s.unfinished, func(other string) bool { return other == id })
}

// finishLeftovers finishes the probe tasks so far, and those of an interrupted Prepare of this run.
func (s *survey) finishLeftovers(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	tasks, err := s.first.List(listing)
	if err != nil {
		return err
	}
	for _, listed := range tasks {
		if listed.Task.Key == (fabric.Key{Run: s.run.ID}) && !slices.Contains(s.unfinished, listed.Task.ID) {
			s.unfinished = append(s.unfinished, listed.Task.ID)
		}
	}
	for _, id := range slices.Clone(s.unfinished) {
		if err := s.discard(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
