// Conserved: an acknowledged task does not vanish before it is finished, and
// none appears that nobody created, or that still waits to be admitted.

package check

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
)

func (t *task) startAbsent() {
	t.States = append(t.States[:0], state{Phase: absent, Last: marksAt(never)})
	t.Unborn, t.AnyClaimant, t.Trail.Whole = false, false, true
}

// noteCreate settles the past of a task whose create was sent after the claim
// that found it: a task with a recorded create did not exist before.
func (c *Checker) noteCreate(t *task) {
	if t.Unborn && !t.Judged && c.Ambient.Gap < t.First {
		t.startAbsent()
	}
}

// introduce applies a create or an admit that succeeds. Either may be a repeat,
// which changes nothing.
func (c *Checker) introduce(t *task, s *state, k *call, out *stateSet) {
	switch {
	case k.Op == fabric.OpCreate && s.Phase == absent:
		c.enter(t, s, c.newborn())
	case s.Phase == absent:
		return
	case k.Op == fabric.OpAdmit && s.Phase == proposed:
		c.enter(t, s, open)
	}
	out.add(s)
}

func (c *Checker) newborn() phase {
	if c.promised.Admission {
		return proposed
	}
	return open
}

func (c *Checker) explainConserved(t *task, k *call) account {
	truth := "nobody had created it"
	switch {
	case k.Op == fabric.OpGet && k.Status == fabric.StatusMissing:
		truth = "it had been acknowledged and was not finished"
	case phasesOf(t.States).has(proposed):
		truth = "nobody had admitted it"
	}
	answer := "succeeded"
	if k.Op == fabric.OpGet {
		answer = "found it " + k.Status.String()
	}
	return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"The %s of %s by %s %s between %s and %s, but %s.",
		k.Op, t.name(), k.AgentName(), answer, seconds(k.Start), seconds(k.End), truth)}
}
