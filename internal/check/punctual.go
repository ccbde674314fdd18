// Punctual: a task is not granted before its delay, or the backoff after a fail,
// can be over.

package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var punctualRule = invariant{
	name:    "punctual",
	promise: "a task is not granted before it is due",
	advice:  "have claims find nothing while a task waits: raise delay or fail in the mix, and lower the rate or poll more often than backoff",
	notApplicable: func(h *history.Header) string {
		backsOff := h.Has(fabric.OpFail) && h.Guarantees.Backoff > h.Guarantees.Tolerance && h.Guarantees.Duplicates != fabric.DuplicatesAllowed
		return unless(!h.Features.Has(fabric.FeatureDelay) && !backsOff, "no task has a delay or a backoff")
	},
	untestedPart: func(c *Checker) string {
		return unless(c.header.Features.Has(fabric.FeatureDelay) && !c.coverage.delayed, "no create with a delay succeeded")
	},
	blamedFirst: true,
	blames: func(s suspect) bool {
		return s.succeeded(fabric.RoleGrant) && s.checker.soonestDue(s.task, s.call) != nil
	},
	explain: func(c *Checker, t *task, k *model.Call) account {
		due, wait := c.soonestDue(t, k).Due.From, "its delay"
		if t.failed {
			wait = "the backoff after its fail"
		}
		return account{from: k.End, to: due, sentence: fmt.Sprintf(
			"%s was granted %s between %s and %s, but %s could not be over before %s.",
			k.AgentName(), t.name(), seconds(k.Start), seconds(k.End), wait, seconds(due))}
	},
}

// soonestDue returns the state that is due first, of those that wait past the call.
func (c *Checker) soonestDue(t *task, k *model.Call) (soonest *model.State) {
	for i := range t.States {
		s := &t.States[i]
		if s.Status == fabric.StatusOpen && c.model.Early(s, k.End) && (soonest == nil || s.Due.From < soonest.Due.From) {
			soonest = s
		}
	}
	return soonest
}

// maxWaits is how many waiting tasks are followed until a poll finds nothing.
const maxWaits = 1024

// waitWatcher counts a wait as a test of punctual if a poll found nothing within
// it. A poll that was given another task proves less: this one may just not have been next.
type waitWatcher struct{ waits []model.Span }

func (*waitWatcher) started(*Checker, *task, *model.Call) {}
func (*waitWatcher) forget(*task)                         {}

func (w *waitWatcher) ended(c *Checker, e *ending) {
	k := e.call
	switch {
	case e.kind == emptyPoll:
		w.waits = slices.DeleteFunc(w.waits, func(wait model.Span) bool {
			if k.Start <= wait.Start && k.End < wait.End {
				return false
			}
			c.findings.tally(punctual, k.End < wait.End)
			return true
		})
	case e.kind != success || !e.Possible || k.Op.Leaves() != fabric.StatusOpen:
	case c.model.SkewedBetween(k.Start, k.End):
	case k.Op == fabric.OpFail && c.model.Promised.Duplicates == fabric.DuplicatesAllowed:
	default:
		w.follow(c, k.End, model.Minus(e.task.DueFrom(), c.model.Promised.Tolerance))
	}
}

func (w *waitWatcher) follow(c *Checker, from, until time.Duration) {
	if until <= from {
		return
	}
	if len(w.waits) == maxWaits {
		w.waits = w.waits[1:]
		c.findings.tally(punctual, false)
	}
	w.waits = append(w.waits, model.Span{Start: from, End: until})
}
