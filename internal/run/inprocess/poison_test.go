package inprocess_test

import (
	"testing"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/result"
)

// withAttempts is a table whose tasks are dead at their third fail.
func withAttempts(change func(*table)) *table {
	target := &table{
		margins: lengths{}, takesOverdue: bothClaims, attempts: 3, countsFails: true,
		holdValues: []fabric.Status{fabric.StatusOpen, fabric.StatusClaimed},
	}
	change(target)
	return target
}

// Each number of agents gives other draws.
var poisonPollers = []int{200, 201, 202, 203}

func TestATableWhoseTasksDieAsPromisedPasses(t *testing.T) {
	for _, pollers := range poisonPollers {
		if found := soakEdges(t, withAttempts(func(*table) {}), pollers); found.Verdict != result.Pass || testedInPart(found) {
			t.Errorf("%d agents: %q, %+v", pollers, found.Reasons, found.Invariants)
		}
	}
}

func TestAWrongDeathIsCaught(t *testing.T) {
	forgiving := func(op fabric.Op) func(*table) { return func(t *table) { t.forgives = []fabric.Op{op} } }
	for name, c := range map[string]struct {
		flaw      func(*table)
		invariant string
	}{
		"a heartbeat resets the attempts": {forgiving(fabric.OpHeartbeat), "bounded"},
		"a release does":                  {forgiving(fabric.OpRelease), "bounded"},
		"a lapse does":                    {forgiving(fabric.OpClaim), "bounded"},
		"a claim by id takes a dead task": {func(t *table) { t.revives = true }, "bounded"},
		"a dead task keeps its value":     {func(t *table) { t.holdValues = append(t.holdValues, fabric.StatusDead) }, "unique"},
	} {
		for _, pollers := range poisonPollers {
			if found := soakEdges(t, withAttempts(c.flaw), pollers); violations(found, c.invariant) == 0 {
				t.Errorf("%s, with %d agents: %q", name, pollers, found.Reasons)
			}
		}
	}
}
