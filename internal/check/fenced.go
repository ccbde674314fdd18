// Fenced: a heartbeat, release or complete from someone who cannot be the
// holder is not accepted. The token says who that is, or else the agent's name.
// Where holders are shared, anyone can be the holder of a task that has one.

package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

const maxClaimants = 8

// claimant is a claim that succeeded, or may have.
type claimant struct {
	Agent              history.AgentID
	Start, End         time.Duration
	Token              uint64
	HasToken, Answered bool
}

func (c *Checker) noteClaimant(t *task, r *history.Record) {
	if len(t.Claimants) == maxClaimants {
		t.Claimants, t.AnyClaimant = slices.Delete(t.Claimants, 0, 1), true
	}
	t.Claimants = append(t.Claimants, claimant{r.Agent, r.Start, r.End, r.Token, r.HasToken, r.Outcome == fabric.OK})
	if len(t.Works) > 0 {
		c.judgeWorks(t, r)
	}
}

// mayHold reports whether the fabric can take the caller for the holder.
func (c *Checker) mayHold(s *state, k *call) bool {
	return c.mayOwn(s, k) || c.promised.SharedHolders && s.Phase == held && !(s.HasToken && k.HasToken)
}

// mayOwn reports whether the caller can be the one whose lease this is.
func (c *Checker) mayOwn(s *state, k *call) bool {
	switch {
	case s.Phase != held:
		return false
	case s.HasToken && k.HasToken:
		return s.Token == k.Token
	case s.Blind && k.HasToken && k.Token < s.NextToken:
		return false
	case s.Blind && s.Holder == 0:
		return c.blindReach(k.Agent) >= s.Since
	}
	return s.Holder == 0 || k.Agent == 0 || s.Holder == k.Agent
}

// actAsHolder applies a heartbeat, release or complete that succeeds.
func (c *Checker) actAsHolder(t *task, from *state, k *call, out *stateSet) {
	if c.mayHold(from, k) {
		s := *from
		if !c.promised.SharedHolders {
			identify(&s, k)
		} else if !c.mayOwn(from, k) {
			s.Excused |= uint8(k.bit())
			s.Stale |= uint8(k.bit())
		}
		live := c.findLive(&s, k.Start)
		if !live {
			s.Excused |= uint8(k.bit())
		}
		if live || c.promised.LateAccepted {
			c.act(t, &s, k)
			out.add(&s)
		}
	}
	if c.promised.StaleAccepted {
		c.actAsPastHolder(t, *from, k, out)
	}
}

// identify narrows a lease by the caller's being its holder.
func identify(s *state, k *call) {
	switch {
	case k.Agent == 0:
		return
	case s.HasToken:
		if s.Holder != k.Agent {
			// The token was handed on, and the fabric may name either agent.
			s.Holder = 0
		}
		return
	case s.Blind:
		// The claim may have been sent long before it landed.
		s.Since = never
	}
	s.Holder, s.Blind, s.Unnamed = k.Agent, false, false
	if k.HasToken {
		s.Token, s.HasToken = k.Token, true
	}
}

func (c *Checker) act(t *task, s *state, k *call) {
	switch k.Op {
	case fabric.OpHeartbeat:
		c.renew(t, s, k)
	case fabric.OpRelease:
		c.enter(t, s, open)
	default:
		c.enter(t, s, completed)
	}
}

// actAsPastHolder applies a call that only stale_holder: accepted lets through.
// It may do nothing, act on the current lease, or take that lease over.
func (c *Checker) actAsPastHolder(t *task, s state, k *call, out *stateSet) {
	if s.Phase < open || !c.mayBePastHolder(t, &s, k) {
		return
	}
	s.Excused |= uint8(k.bit())
	s.Stale |= uint8(k.bit())
	out.add(&s)
	if s.finished() {
		return
	}
	if acted := s; s.Phase == held || k.Op != fabric.OpHeartbeat {
		c.act(t, &acted, k)
		out.add(&acted)
	}
	if k.Op == fabric.OpHeartbeat {
		c.enter(t, &s, held)
		// Nobody is owed a lease that was got this way, so it names no holder.
		s.Since, s.Last.Open = k.Start, t.LastStart
		s.Earliest, s.Latest = c.deadline(k)
		out.add(&s)
	}
}

// mayBePastHolder reports whether the call can be about a lease that is over.
func (c *Checker) mayBePastHolder(t *task, s *state, k *call) bool {
	leases := 0
	for _, past := range t.Claimants {
		if past.Agent == k.Agent || past.HasToken && k.HasToken && past.Token == k.Token {
			leases++
		}
	}
	unlisted := t.AnyClaimant || c.promised.SharedHolders || k.Agent == 0 || c.blindReach(k.Agent) >= t.First
	if !mustHold(s, k) {
		return leases > 0 || unlisted
	}
	return !k.HasToken && (leases > 1 || unlisted) || c.findLapsed(s, c.decidedBy(k))
}

func (c *Checker) explainFenced(t *task, k *call) account {
	truth := "nobody held it"
	if s := soonestLease(t); s != nil {
		truth = "the lease was that of " + t.nameOf(s.Holder)
		if s.HasToken && k.HasToken && !c.promised.OpaqueTokens {
			truth += fmt.Sprintf(", with token %d and not %d", s.Token, k.Token)
		}
	}
	return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"The %s of %s by %s was accepted between %s and %s, but %s.",
		k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(k.End), truth)}
}
