// Bounded: a task is not granted after its attempts must be spent, nor dead or
// dropped before they can be. A claim returns no more tasks than it asked for.

package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

var boundedRule = invariant{
	name:    "bounded",
	promise: "attempts and batches keep to their limits",
	advice:  "have tasks tried again, or batches filled: raise fail, poison or batch in the mix, and run for longer than the backoff",
	notApplicable: func(h *history.Header) string {
		return unless(!spendsAttempts(h) && !h.Features.Has(fabric.FeatureBatch), "no limit on attempts is put to use, and no claim is for a batch")
	},
	untestedPart: func(c *Checker) string {
		return unless(spendsAttempts(&c.header) && !c.coverage.exhausted, "no task spent all of its "+phrase.Count(c.model.Promised.Attempts, "attempt"))
	},
	blamedFirst: true,
	blames: func(s suspect) bool {
		m := &s.checker.model
		switch {
		case s.succeeded(fabric.RoleGrant):
			return slices.ContainsFunc(s.task.States, func(state model.State) bool {
				return state.Status == fabric.StatusDead || state.Status == fabric.StatusClaimed && m.MustBeSpent(&state) && state.Earliest <= s.call.End
			})
		case s.role != fabric.RoleRead || s.may.MayBeFinished() || s.may.Only(fabric.StatusMissing):
			return false
		}
		return s.call.Status == fabric.StatusDead || s.call.Status == fabric.StatusMissing && s.checker.awaitsRetry(s.task)
	},
	explain: func(c *Checker, t *task, k *model.Call) account {
		limit := c.model.Promised.Attempts
		if k.Op.Role() == fabric.RoleGrant {
			return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
				"%s was granted %s between %s and %s, but it had no attempt left: attempts is %d.",
				k.AgentName(), t.name(), seconds(k.Start), seconds(k.End), limit)}
		}
		truth := "attempts is unbounded"
		if spent := t.MostSpent(); spent < limit {
			truth = fmt.Sprintf("it had spent at most %d of its %s", spent, phrase.Count(limit, "attempt"))
		} else if limit > 0 {
			truth = "the lease of its last attempt was still live"
		}
		return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
			"A %s of %s between %s and %s found it %s, but %s.", k.Op, t.name(), seconds(k.Start), seconds(k.End), k.Status, truth)}
	},
}

// spendsAttempts reports whether attempts are limited, and some call spends them.
func spendsAttempts(h *history.Header) bool {
	g := &h.Guarantees
	return g.Attempts > 0 && (h.Has(fabric.OpFail) || g.AttemptsCount == fabric.CountGrants)
}

// awaitsRetry reports whether a task that goes missing now was given up on too soon:
// it has failed, or it is one attempt short of a limit that counts grants.
func (c *Checker) awaitsRetry(t *task) bool {
	g := &c.model.Promised
	return g.Attempts > 0 && (t.failed || t.granted && g.AttemptsCount != fabric.CountFailures && t.MostSpent()+1 == g.Attempts)
}

// batchWatcher counts the tasks of each batch. Those are the lines that have a max,
// and the same agent, times and request. They are all judged at one instant.
type batchWatcher struct {
	at    time.Duration
	lines map[batchKey][]witness.Entry
}

type batchKey struct {
	agent   history.AgentID
	start   time.Duration
	request uint32
}

func (*batchWatcher) started(*Checker, *task, *model.Call) {}
func (*batchWatcher) forget(*task)                         {}

func (w *batchWatcher) ended(c *Checker, e *ending) {
	k := e.call
	// Calls that take no time can follow one another at one instant.
	if k.Options == nil || k.Options.Max == 0 || !e.succeeded() || k.Start == k.End {
		return
	}
	if w.at != k.End || w.lines == nil {
		w.at, w.lines = k.End, map[batchKey][]witness.Entry{}
	}
	key, most := batchKey{k.Agent, k.Start, k.Request}, k.Options.Max
	earlier := w.lines[key]
	switch count := len(earlier) + 1; {
	case count > most+1:
		return
	case count > most:
		c.find(bounded, e.task, k, account{from: k.Start, to: k.End, beside: earlier, sentence: fmt.Sprintf(
			"%s asked for at most %s between %s and %s, and was granted more.",
			k.AgentName(), phrase.Count(most, "task"), seconds(k.Start), seconds(k.End))})
	case count == most && c.header.Features.Has(fabric.FeatureBatch) && (most > 1 || c.coverage.ungranted > 0):
		c.findings.tally(bounded, true)
	}
	w.lines[key] = append(earlier, entryOf(k))
}
