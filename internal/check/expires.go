// Expires: a lease that must have lapsed is not renewed, released or completed.
//
// A lease has one unseen deadline. A call may find the lease live if it started
// before that deadline, plus the slack, and lapsed if it ended after it. So
// every answer narrows where the deadline can be.

package check

import (
	"fmt"
	"time"
)

// deadline bounds the deadline that a grant or a renewal sets. The fabric may
// read its clock at any instant of the call, whenever the call takes effect.
func (c *Checker) deadline(k *call) (earliest, latest time.Duration) {
	if k.Shortest <= 0 {
		return k.Start, forever
	}
	return plus(k.Start, k.Shortest), plus(c.reach(k), k.Lease)
}

// findLive reports whether a call that started then can find the lease live,
// and if so narrows the deadline.
func (c *Checker) findLive(s *state, start time.Duration) bool {
	earliest := max(s.Earliest, minus(start, c.grace))
	if earliest > s.Latest {
		return false
	}
	s.Earliest = earliest
	return true
}

// findLapsed reports whether a call that ended then can find the lease lapsed,
// and if so narrows the deadline.
func (c *Checker) findLapsed(s *state, end time.Duration) bool {
	if c.surelyLive(s, end) {
		return false
	}
	s.Unsized = s.Unsized || s.Latest == forever
	s.Latest = min(s.Latest, plus(end, c.promised.Tolerance))
	return true
}

func (c *Checker) surelyLive(s *state, until time.Duration) bool {
	return plus(until, c.promised.Tolerance) < s.Earliest
}

// renew moves the deadline of a held task.
func (c *Checker) renew(t *task, s *state, k *call) {
	c.markLease(t, s)
	earliest, latest := c.deadline(k)
	if c.promised.RenewalExtends {
		earliest, latest = max(earliest, s.Earliest), max(latest, s.Latest)
	}
	s.Earliest, s.Latest, s.Unnamed = earliest, latest, false
}

// lapsedLease returns the longest of the leases that may be the caller's.
func (c *Checker) lapsedLease(t *task, k *call) *state {
	var longest *state
	for i := range t.States {
		if s := &t.States[i]; c.mayHold(s, k) && (longest == nil || s.Latest > longest.Latest) {
			longest = s
		}
	}
	return longest
}

func (c *Checker) explainExpires(t *task, k *call) account {
	ended := plus(c.lapsedLease(t, k).Latest, c.promised.ExpirySlack)
	return account{from: ended, to: k.Start, sentence: fmt.Sprintf(
		"The %s of %s by %s was sent at %s and accepted, but the lease had ended by %s.",
		k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(ended))}
}
