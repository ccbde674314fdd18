package judge

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/settling"
	"github.com/leasesoak/leasesoak/internal/result"
)

// BeginSettling waits for every cohort to close or be lost. It reports whether
// there is settling to do, and when the last unresolved call can take effect.
func (j *Judge) BeginSettling(ctx context.Context) (due bool, unresolved time.Duration, err error) {
	if err := j.await(ctx, func() bool { return j.roster.standing().open == 0 }); err != nil {
		return false, 0, err
	}
	if err := j.awaitNow(ctx); err != nil {
		return false, 0, err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.brake.fail(j.endLoad())
	if due = !j.brake.aborted && j.settling == nil; due {
		j.merger.beginEvent(history.Settle, j.clock.Now())
	}
	return due, j.merger.unresolved, j.brake.broken
}

// awaitNow returns once every call made so far has reached the checker.
func (j *Judge) awaitNow(ctx context.Context) error {
	now := j.clock.Now()
	return j.await(ctx, func() bool { return j.merger.released > now })
}

// Unfinished returns the tasks that no call so far has shown to be finished.
func (j *Judge) Unfinished(ctx context.Context, runID string) (agents.Leftovers, error) {
	if err := j.awaitNow(ctx); err != nil {
		return agents.Leftovers{}, err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return settling.Leftovers(runID, j.evidence.Checker()), nil
}

// Tested is [settling.Tested] for the run so far.
func (j *Judge) Tested(invariant string) agents.Extent {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return settling.Tested(j.evidence.Checker(), invariant)
}

// Disturb records a restart of the target around what disturb does to it.
func (j *Judge) Disturb(ctx context.Context, disturb func() error) error {
	j.mutex.Lock()
	j.merger.beginEvent(history.Restart, j.clock.Now())
	j.amnesia = new(result.Amnesia)
	err := j.checkpoint(ctx)
	j.mutex.Unlock()
	if err == nil {
		err = disturb()
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.merger.beginEvent(history.Settle, j.clock.Now())
	return err
}

// Disturbed reports whether the target has been disturbed already. Doing so again
// would compare only the tasks that survived the first time.
func (j *Judge) Disturbed() bool {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.amnesia != nil
}

// NoteAmnesia stores the comparison, which stands however the run then ends.
func (j *Judge) NoteAmnesia(amnesia *result.Amnesia) { j.decide(func() { j.amnesia = amnesia }) }

// EndSettling stores what settling covered, once its calls have been judged.
func (j *Judge) EndSettling(ctx context.Context, coverage result.Settling) error {
	if err := j.awaitNow(ctx); err != nil {
		return err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.merger.endEvent(j.clock.Now())
	j.settling = &coverage
	return j.checkpoint(ctx)
}
