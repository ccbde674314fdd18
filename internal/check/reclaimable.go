// Reclaimable: a task that must be free is not refused to a claim, and does not
// stay unoffered beyond offer_within while claimers find nothing.

package check

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// mayRefuseClaim reports whether a claim by id can be refused.
func (c *Checker) mayRefuseClaim(s *state, k *call) bool {
	if s.Last.Busy >= k.Start {
		return true
	}
	return s.Phase != open && (s.Phase != held || c.findLive(s, k.Start))
}

// freeFrom returns the time after which a task must be free, unless another
// call comes or a lost claim has taken it; forever if there is none.
func (c *Checker) freeFrom(t *task) time.Duration {
	if t.occupied != 0 || t.Stuck {
		return forever
	}
	free := max(t.Changed, t.First)
	for i := range t.States {
		switch s := &t.States[i]; s.Phase {
		case open:
		case held:
			if !s.Unnamed {
				free = max(free, plus(s.Latest, c.grace))
			}
		default:
			return forever
		}
	}
	return free
}

// noteGrant counts what an answered grant puts to the test.
func (c *Checker) noteGrant(t *task, k *call) {
	// Had the task stayed away, a claim by id or a drought would have shown it.
	missed := k.Op == fabric.OpClaim || c.promised.OfferWithin != forever
	tally := func(decided bool) {
		// A task that came back overdue has been counted as undecided already.
		if !t.Overdue {
			c.Findings.tally(reclaimable, decided)
		}
	}
	switch lapsed := t.Expiry != never && k.End >= t.EarlyExpiry; {
	case !t.Granted:
		if t.Trail.Whole && !t.Overdue && (missed || c.Header.Complete) {
			c.Findings.Checked[conserved]++
		}
	case lapsed:
		tally(missed && c.grace != forever)
		if c.onReclaim != nil {
			c.onReclaim(k.End, max(k.End-t.Expiry, 0))
		}
	case t.Expiry == never && c.grace == forever:
		// Where no lease has to lapse, only a release frees a task for certain.
		tally(missed)
	}
	if k.HasToken && !c.promised.OpaqueTokens {
		if t.Tokened {
			c.Findings.Checked[monotonic]++
		}
		t.Tokened = true
	}
	if k.Op == fabric.OpClaimNext {
		c.LastPoll = max(c.LastPoll, k.Start)
	}
	t.Granted = true
}

func (c *Checker) explainReclaimable(t *task, k *call) account {
	free := min(max(t.Changed, t.First), k.Start)
	for i := range t.States {
		if s := &t.States[i]; s.Phase == held {
			free = max(free, plus(s.Latest, c.promised.ExpirySlack))
		}
	}
	return account{from: free, to: k.Start, sentence: fmt.Sprintf(
		"The claim of %s by %s was sent at %s and refused, but the task had been free since %s.",
		t.name(), k.AgentName(), seconds(k.Start), seconds(free))}
}
