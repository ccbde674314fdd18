// Monotonic: a provably later grant of a task has a greater token.

package check

import (
	"cmp"
	"fmt"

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
	if e.task != nil && e.task.SettleTokens() {
		c.find(monotonic, e.task, e.call, explainFallenToken(e.task, e.call))
	}
}

func explainFallenToken(t *task, k *model.Call) account {
	var earlier *history.Record
	for i := range t.log.Entries {
		if r := &t.log.Entries[i].Record; model.Granted(r) && r.HasToken && r.End < k.Start && r.Token >= k.Token {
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
