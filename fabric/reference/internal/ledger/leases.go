package ledger

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/flaw"
)

// Held is what a holder presents. Without a Generation its name alone counts.
type Held struct {
	ID         string
	Generation *uint64
}

// ClaimNext leases a domain's best free task. It returns nil if there is none.
func (l *Ledger) ClaimNext(caller Caller, domain string, lease time.Duration) (*Task, error) {
	return l.claim(caller, lease, func(now Instant) (*row, error) {
		q := l.byDomain[domain]
		if q == nil {
			return nil, nil
		}
		l.expire(q, now)
		if q.free.first() == nil {
			return nil, nil
		}
		l.overClaim(q, caller, now, lease)
		if held := l.rewindCursor(q); held != nil {
			return held, nil
		}
		return q.free.first(), nil
	})
}

// Claim leases one task, if it is free.
func (l *Ledger) Claim(caller Caller, id string, lease time.Duration) (*Task, error) {
	return l.claim(caller, lease, func(now Instant) (*row, error) {
		r, err := l.find(id, now)
		if err == nil && r.heap != &l.queueOf(r.ID).free {
			return nil, r.wrongStatus()
		}
		return r, err
	})
}

func (l *Ledger) claim(caller Caller, lease time.Duration, choose func(now Instant) (*row, error)) (*Task, error) {
	var chosen *row
	racy := l.flaws.Triggers(flaw.RacyClaim)
	granted, err := atomically(l, caller, func(now Instant) (task *Task, err error) {
		if chosen, err = choose(now); chosen == nil || racy {
			return nil, err
		}
		return l.grant(chosen, caller, now, lease), nil
	})
	if racy && chosen != nil && err == nil {
		return l.grantUnchecked(chosen, caller, lease)
	}
	return granted, err
}

func (l *Ledger) grant(r *row, caller Caller, now Instant, lease time.Duration) *Task {
	r.Status, r.Holder, r.Deadline = fabric.StatusClaimed, caller.Name, now.Add(lease)
	r.Generation++
	r.timer = r.Deadline
	l.applyGrantFlaws(r, lease)
	l.commit(r)
	granted := r.Task
	return &granted
}

// Heartbeat sets a live lease's deadline to now plus lease.
func (l *Ledger) Heartbeat(caller Caller, held Held, lease time.Duration) (Task, error) {
	if l.flaws.Triggers(flaw.ExpiryRace) {
		return l.heartbeatInTwoSteps(caller, held, lease)
	}
	var deadline Instant
	task, err := l.onTask(caller, held.ID, func(r *row, now Instant) error {
		if err := l.checkHolder(r, caller, held, now); err != nil {
			return err
		}
		deadline = now.Add(lease)
		l.renew(r, deadline)
		return nil
	})
	task.Deadline = deadline
	return task, err
}

func (l *Ledger) renew(r *row, deadline Instant) {
	if r.hollow {
		return
	}
	r.Deadline = deadline
	if !l.keepsOldTimer(r) {
		r.timer = deadline
	}
	l.commit(r)
}

// Complete finishes a task under a live lease.
func (l *Ledger) Complete(caller Caller, held Held, handoff string) (Task, error) {
	return l.onTask(caller, held.ID, func(r *row, now Instant) error {
		if err := l.checkHolder(r, caller, held, now); err != nil {
			return err
		}
		if l.pastOldDeadline(r, now) {
			return r.lapsed()
		}
		r.endLease(fabric.StatusCompleted)
		r.Handoff = handoff
		l.index(r)
		if !l.flaws.Triggers(flaw.VolatileComplete) {
			l.write(r)
		}
		l.leaveTimerRunning(r)
		return nil
	})
}

// Release gives a live lease back, with a handoff for the next holder if any.
func (l *Ledger) Release(caller Caller, held Held, handoff string) (Task, error) {
	return l.onTask(caller, held.ID, func(r *row, now Instant) error {
		if err := l.checkHolder(r, caller, held, now); err != nil {
			return err
		}
		r.endLease(fabric.StatusOpen)
		if handoff != "" {
			r.Handoff = handoff
		}
		l.commit(r)
		return nil
	})
}

func (l *Ledger) checkHolder(r *row, caller Caller, held Held, now Instant) error {
	switch {
	case r.Status != fabric.StatusClaimed:
		return r.wrongStatus()
	case l.flaws.Triggers(flaw.NoOwnerCheck):
		return nil
	case r.Holder != caller.Name:
		return r.refusal("has another holder")
	case held.Generation != nil && *held.Generation != r.Generation:
		return r.refusal("is in another generation")
	case !r.liveAt(now):
		return r.lapsed()
	}
	return nil
}

func (r *row) lapsed() error { return r.refusal("is no longer held: the lease has expired") }
