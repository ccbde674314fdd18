// Final: a completed or invalidated task is not granted or finished again.
//
// No call leads out of a finished state, so the rule needs no more than that.

package check

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
)

// invalidate applies an invalidate that succeeds. It needs no lease.
func (c *Checker) invalidate(t *task, s *state, out *stateSet) {
	switch {
	case s.Phase == absent:
	case !s.finished():
		c.enter(t, s, invalidated)
		out.add(s)
	case c.promised.StaleAccepted:
		out.add(s)
	}
}

// tallyFinished counts the tasks that an empty claim_next could have offered again.
func (c *Checker) tallyFinished() {
	c.Findings.Checked[final] += c.Unpolled
	c.Unpolled = 0
}

func (c *Checker) explainFinal(t *task, k *call) account {
	what := "was granted to"
	switch k.Op {
	case fabric.OpComplete:
		what = "was completed by"
	case fabric.OpInvalidate:
		what = "was invalidated by"
	default:
	}
	return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"%s %s %s between %s and %s, but it was already %s.",
		t.name(), what, k.AgentName(), seconds(k.Start), seconds(k.End), describe(phasesOf(t.States)&finishedPhases))}
}
