// Exclusive: a task is not granted while another lease on it must still be
// live, in whichever order the two grants took effect.

package check

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// grant applies a claim that succeeds.
func (c *Checker) grant(t *task, s *state, k *call, out *stateSet) {
	if !c.vacate(t, s, c.decidedBy(k)) {
		return
	}
	s.Holder, s.Since = k.Agent, k.Start
	s.Earliest, s.Latest = c.deadline(k)
	switch {
	case k.Outcome != fabric.OK:
		s.Blind = k.Agent != 0
	case k.HasToken:
		s.Token, s.HasToken = k.Token, true
		// An optional call may have taken effect once already.
		if !k.optional() {
			c.takeToken(s)
		}
	}
	out.add(s)
}

// vacate makes way for a new lease, if the task can be free to a claim that
// reads the clock by the given time.
func (c *Checker) vacate(t *task, s *state, by time.Duration) bool {
	if s.Phase != open && (s.Phase != held || !c.findLapsed(s, by)) {
		return false
	}
	c.enter(t, s, held)
	s.Last.Open = t.LastStart
	return true
}

func (c *Checker) explainExclusive(t *task, k *call) account {
	s := soonestLease(t)
	return account{from: k.Start, to: s.Earliest, sentence: fmt.Sprintf(
		"%s was granted %s between %s and %s, but the lease of %s could not end before %s.",
		k.AgentName(), t.name(), seconds(k.Start), seconds(k.End), t.nameOf(s.Holder), seconds(s.Earliest))}
}

// soonestLease returns, of a task that may be held, the lease that may end first.
func soonestLease(t *task) *state {
	var soonest *state
	for i := range t.States {
		if s := &t.States[i]; s.Phase == held && (soonest == nil || s.Earliest < soonest.Earliest) {
			soonest = s
		}
	}
	return soonest
}
