package ledger

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/flaw"
)

// The time between the read and the write of a call that should do both at once.
const (
	racyClaimWindow  = 10 * time.Millisecond
	racyUniqueWindow = 10 * time.Millisecond
	expiryRaceWindow = time.Millisecond
)

// leaveOpen waits between a racy call's read and its write.
func (l *Ledger) leaveOpen(usual time.Duration) { time.Sleep(cmp.Or(l.RaceWindow, usual)) }

// claimRacily is racy-claim: the read takes no lock, and the write checks nothing.
func (l *Ledger) claimRacily(caller Caller, lease time.Duration, choose chooser) (*Task, error) {
	r, err := atomically(l, caller, choose)
	if r == nil {
		return nil, err
	}
	l.leaveOpen(racyClaimWindow)
	return atomically(l, caller, func(now Instant) (*Task, error) {
		return l.grant(r, caller, now, lease), nil
	})
}

// heartbeatInTwoSteps is expiry-race: the deadline is written whoever has
// claimed the task since the check.
func (l *Ledger) heartbeatInTwoSteps(caller Caller, held Held, lease time.Duration) (Task, error) {
	checked, err := l.onTask(caller, held.ID, func(r *row, now Instant) error {
		return l.checkHolder(r, caller, held, now)
	})
	if err != nil {
		return Task{}, err
	}
	l.leaveOpen(expiryRaceWindow)
	_, err = l.onTask(caller, held.ID, func(r *row, now Instant) error {
		if r.Status != fabric.StatusClaimed {
			return r.wrongStatus()
		}
		checked.Deadline = now.Add(lease)
		l.renew(r, checked.Deadline)
		return nil
	})
	return checked, err
}

// rewindCursor is cursor-rewind: delivery goes back to a task already issued.
func (l *Ledger) rewindCursor(q *queue) *row {
	if q.timers.Len() == 0 || !l.flaws.Triggers(flaw.CursorRewind) {
		return nil
	}
	return q.timers.rows[rand.IntN(q.timers.Len())]
}

// overClaim is over-claim: the update matches two rows, and one is returned.
func (l *Ledger) overClaim(q *queue, caller Caller, now Instant, lease time.Duration) {
	if q.free.Len() > 1 && l.flaws.Triggers(flaw.OverClaim) {
		l.grant(q.free.first(), caller, now, lease)
	}
}

// applyGrantFlaws applies the flaws that are decided once for each lease.
func (l *Ledger) applyGrantFlaws(r *row, lease time.Duration) {
	r.flawState = flawState{firstDeadline: r.Deadline, hollow: l.flaws.Triggers(flaw.HollowRenew)}
	if l.flaws.Triggers(flaw.EarlyClock) {
		r.timer = r.timer.Add(-lease * 3 / 4)
	}
	if l.flaws.Triggers(flaw.DroppedTimer) {
		r.timer, r.stuck = never, true
	}
	if r.Generation > 1 && l.flaws.Triggers(flaw.TokenRewind) {
		r.Generation = max(1, r.Generation-2)
	}
	// group-skip looks only for older tasks that are open, as SKIP LOCKED does.
	r.outOfLine = r.outOfLine || r.inLine && l.flaws.Triggers(flaw.GroupSkip)
}

// keepsOldTimer is zombie-reaper: the reaper has read the lease, and will act on
// that view whatever renewals follow.
func (l *Ledger) keepsOldTimer(r *row) bool {
	r.stuck = r.stuck || l.flaws.Triggers(flaw.ZombieReaper)
	return r.stuck
}

// pastOldDeadline is old-deadline: the check uses the deadline of the grant.
func (l *Ledger) pastOldDeadline(r *row, now Instant) bool {
	return now >= r.firstDeadline && l.flaws.Triggers(flaw.OldDeadline)
}

// leaveTimerRunning starts blind-reap: the reaper does not see the completion.
func (l *Ledger) leaveTimerRunning(r *row) {
	if l.flaws.Triggers(flaw.BlindReap) {
		r.moveTo(&l.queueOf(r.ID).timers)
	}
}

// expireWrongly ends blind-reap, and is destructive-claim: the claim took the
// only copy, so an abandoned task cannot come back.
func (l *Ledger) expireWrongly(r *row) bool {
	switch {
	case r.finished():
		r.endLease(fabric.StatusOpen)
	case l.flaws.Triggers(flaw.DestructiveClaim):
		r.endLease(fabric.StatusMissing)
	default:
		return false
	}
	l.index(r)
	l.append(r.wholeRecord())
	return true
}

// createInMemoryOnly is volatile-create. The journal gets only the use of the
// id, until the task finishes or the next compaction.
func (l *Ledger) createInMemoryOnly(r *row) bool {
	if r.unwritten = l.flaws.Triggers(flaw.VolatileCreate); r.unwritten {
		l.append(record{Task: &taskRecord{ID: r.ID, State: State{Status: fabric.StatusMissing}}})
	}
	return r.unwritten
}
