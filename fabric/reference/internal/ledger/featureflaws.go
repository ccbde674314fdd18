package ledger

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric/reference/internal/flaw"
)

// dueAfter returns the end of a delay or a backoff, or zero if there is none. With
// early-delay or ignored-backoff the time is lost on the way, as when the claim's
// query does not look at it.
func (l *Ledger) dueAfter(wait time.Duration, early flaw.Flaw) Instant {
	if wait <= 0 || l.flaws.Triggers(early) {
		return 0
	}
	return l.now.Add(wait)
}

// outOfAttempts is off by one with attempt-too-many, which compares with > for >=,
// and with attempt-too-few, which counts the first attempt twice.
func (l *Ledger) outOfAttempts(spent int) bool {
	switch limit := l.promised.Attempts; {
	case limit == 0:
		return false
	case spent == limit:
		return !l.flaws.Triggers(flaw.AttemptTooMany)
	case spent == limit-1:
		return l.flaws.Triggers(flaw.AttemptTooFew)
	default:
		return spent > limit
	}
}

// batchLimit returns how many tasks to take. oversized-batch takes a range that
// includes its end, and with batch-duplicate a join returns one row twice.
func (l *Ledger) batchLimit(asked int) (most int, repeats bool) {
	switch {
	case l.flaws.Triggers(flaw.OversizedBatch):
		return asked + 1, false
	case asked > 1 && l.flaws.Triggers(flaw.BatchDuplicate):
		return asked - 1, true
	}
	return asked, false
}

// checkUniqueAhead is racy-unique: a query looks for the value, and the insert follows with no constraint.
func (l *Ledger) checkUniqueAhead(caller Caller, domain string, spec Spec) error {
	_, err := atomically(l, caller, func(now Instant) (*queue, error) {
		q, err := l.queueFor(domain, now)
		if err != nil {
			return nil, err
		}
		return q, q.checkUnique(spec)
	})
	if err == nil {
		l.leaveOpen(racyUniqueWindow)
	}
	return err
}

// rankOf is ignored-priority: the priority is stored and shown, but the order goes by age alone.
func (l *Ledger) rankOf(spec Spec) int {
	if l.flaws.Triggers(flaw.IgnoredPriority) {
		return 0
	}
	return spec.Priority
}

// leaseStart is lease-before-wait: the clock was read when the claim came, as
// PostgreSQL's now() is read when a transaction begins.
func (l *Ledger) leaseStart(w *waiter) Instant {
	if l.flaws.Triggers(flaw.LeaseBeforeWait) {
		return w.began
	}
	return l.now
}
