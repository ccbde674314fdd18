package fabric

import (
	"slices"
	"testing"
)

func TestEveryCallIsDescribed(t *testing.T) {
	for op := range Ops() {
		spec := ops[op]
		if spec.name == "" || spec.role == 0 || spec.has == nil || (spec.leaves == 0) != (spec.role == RoleRead) {
			t.Errorf("call %d is described as %+v", op, spec)
		}
	}
}

// Stored histories hold these numbers.
func TestStoredNumbersKeepTheirMeaning(t *testing.T) {
	for _, c := range []struct{ names, stored []string }{
		{opNames, []string{"create", "admit", "claim", "claim_next", "heartbeat", "complete", "release", "invalidate", "get"}},
		{outcomeNames, []string{"unknown", "ok", "refused", "empty", "failed"}},
		{statusNames, []string{"", "proposed", "open", "claimed", "completed", "invalidated", "missing"}},
	} {
		if !slices.Equal(c.names[:len(c.stored)], c.stored) {
			t.Errorf("%q no longer starts with %q", c.names, c.stored)
		}
	}
}
