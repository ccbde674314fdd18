package conform

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// trial is one scenario being played. Once it has stopped, its methods do
// nothing and return zero values, so a scenario reads as a straight script.
type trial struct {
	*run
	ctx      context.Context
	step     *Step
	scenario string
	session  *mcpwire.Session
	// last is the latest exchange, not yet redacted.
	last *Evidence
	// heldUntil, if set, is the earliest end of the lease that checks rely on.
	heldUntil time.Time

	stopped          bool
	blocked, skipped string
}

// check counts one check, and stops the scenario if it does not hold.
func (t *trial) check(name string, holds bool, format string, args ...any) {
	switch {
	case t.stopped:
	case holds:
		t.step.count(name, 1)
	case t.ctx.Err() != nil:
		t.block("interrupted")
	case !t.heldUntil.IsZero() && time.Now().After(t.heldUntil):
		t.block("the calls took longer than the lease, so %s cannot be judged: raise --lease", name)
	default:
		t.step.count(name, 1)
		t.step.Failures = append(t.step.Failures, t.failure(name, fmt.Sprintf(format, args...)))
		t.stopped = true
	}
}

func (t *trial) failure(check, message string) Failure {
	failure := Failure{Scenario: t.scenario, Check: check, Message: t.redact.text(message)}
	if t.last != nil {
		failure.Evidence = &Evidence{t.redact.text(t.last.Request), t.last.HTTPStatus, t.redact.text(t.last.Reply)}
	}
	return failure
}

// block stops a scenario that could not run.
func (t *trial) block(format string, args ...any) {
	if !t.stopped {
		t.stopped, t.blocked = true, t.redact.text(fmt.Sprintf(format, args...))
	}
}

// skip leaves out the rest of the step.
func (t *trial) skip(why string) {
	if !t.stopped {
		t.stopped, t.skipped = true, why
	}
}

func (t *trial) note(format string, args ...any) {
	if !t.stopped {
		t.step.Notes = append(t.step.Notes, t.redact.text(fmt.Sprintf(format, args...)))
	}
}

// needs blocks the scenario unless an earlier one has produced the finding.
func (t *trial) needs(finding, what string) {
	if finding == "" {
		t.block("it needs %s, which an earlier step did not produce", what)
	}
}

// keep stores a finding, unless the scenario has stopped.
func (t *trial) keep(finding *string, value string) {
	if !t.stopped {
		*finding = value
	}
}

func (t *trial) sleepUntil(wake time.Time) {
	if t.stopped {
		return
	}
	select {
	case <-time.After(time.Until(wake)):
	case <-t.ctx.Done():
		t.block("interrupted")
	}
}

// administer runs a command to its end, between sessions: a server on stdio may
// hold its state locked. It returns the command's refusal, if any.
func (t *trial) administer(command Command, args ...string) error {
	if t.stopped {
		return nil
	}
	t.hangUp()
	t.last = nil
	ctx, cancel := context.WithTimeout(t.ctx, 10*t.Timeout)
	defer cancel()
	err := command(ctx, args...)
	if errors.Is(err, errCannotStart) {
		t.block("%v", err)
	}
	t.check("operator.finishes", err == nil || ctx.Err() == nil, "the command did not finish within %s", 10*t.Timeout)
	return err
}
