// Monotonic: a provably later grant of a task has a greater token.

package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var monotonicRule = invariant{
	name:    "monotonic",
	promise: "a later grant has a greater token",
	advice:  "have a task granted twice: raise abandon or release in the mix",
	notApplicable: func(h *history.Header) string {
		return cmp.Or(unless(h.Tokenless, "the fabric has no fencing tokens"), unless(h.Guarantees.OpaqueTokens, "the fabric's tokens are opaque"))
	},
	onlyWatched: true,
}

// tokenWatcher reports a task whose every possible order has a token that fell.
type tokenWatcher struct{}

func (tokenWatcher) started(*Checker, *task, *model.Call) {}
func (tokenWatcher) forget(*task)                         {}

func (tokenWatcher) ended(c *Checker, e *ending) {
	t, broken := e.task, monotonic
	if t == nil || !t.SettleTokens() {
		return
	}
	if slices.ContainsFunc(t.Claimants, func(past model.Claimant) bool { return past.Token >= leastTimeStamp }) {
		broken = c.unlessSkewed(monotonic, t.First, e.call.End)
	}
	c.find(broken, t, e.call, explainFallenToken(t, e.call))
}

// leastTimeStamp is the year 2001 in seconds. A smaller token is no reading of a wall clock.
const leastTimeStamp = 1_000_000_000

func explainFallenToken(t *task, k *model.Call) account {
	var earlier *history.Record
	for _, entry := range t.log.Entries() {
		if r := &entry.Record; model.Granted(r) && r.HasToken && r.End < k.Start && r.Token >= k.Token {
			earlier = r
		}
	}
	if earlier == nil || !model.Granted(&k.Record) || !k.HasToken {
		return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
			"In every order that the grants of %s up to %s can have had, a token failed to rise.", t.name(), seconds(k.End))}
	}
	return account{from: earlier.End, to: k.End, sentence: fmt.Sprintf(
		"%s was granted %s with token %d after %s, but %s had been given token %d by %s.",
		k.AgentName(), t.name(), k.Token, seconds(k.Start), earlier.AgentName(), earlier.Token, seconds(earlier.End))}
}
