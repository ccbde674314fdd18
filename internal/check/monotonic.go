// Monotonic: a provably later grant of a task has a greater token.

package check

import (
	"fmt"
	"slices"

	"github.com/leasesoak/leasesoak/internal/history"
)

// takeToken notes the token of a new lease. A token that fails to rise does
// not rule the state out, lest the blame fall on another invariant.
func (c *Checker) takeToken(s *state) {
	if !c.promised.OpaqueTokens {
		s.Fell = s.Fell || s.Token < s.NextToken
		s.NextToken = s.Token + 1
	}
}

// judgeTokens reports a task whose every possible order has a token that fell.
func (c *Checker) judgeTokens(t *task, k *call) {
	fell := 0
	for i := range t.States {
		if t.States[i].Fell {
			fell++
		}
	}
	if fell < len(t.States) {
		if fell > 0 && t.occupied&requiredSlots == 0 {
			// The tokens have settled the order.
			t.States = slices.DeleteFunc(t.States, func(s state) bool { return s.Fell })
		}
		return
	}
	for i := range t.States {
		t.States[i].Fell = false
	}
	c.find(t, k.entry(), explainMonotonic(t, k))
}

func explainMonotonic(t *task, k *call) account {
	found := account{kind: monotonic, from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"In every order that the grants of %s up to %s can have had, a token failed to rise.", t.name(), seconds(k.End))}
	var earlier *history.Record
	for i := range t.Trail.Entries {
		if r := &t.Trail.Entries[i].Record; granted(r) && r.HasToken && r.End < k.Start && r.Token >= k.Token {
			earlier = r
		}
	}
	if earlier != nil && granted(&k.Record) && k.HasToken {
		found.from = earlier.End
		found.sentence = fmt.Sprintf("%s was granted %s with token %d after %s, but %s had been given token %d by %s.",
			k.AgentName(), t.name(), k.Token, seconds(k.Start), earlier.AgentName(), earlier.Token, seconds(earlier.End))
	}
	return found
}
