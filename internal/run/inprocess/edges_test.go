package inprocess_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

type lengths = map[fabric.Op]time.Duration

// slight is a load in which few of the mix's behaviours come up, and no work needs a heartbeat.
const slight = "work: 0\nrate: 1\nduration: 3 leases"

// soakEdges gives the default load, or one with the given lines, to a table whose polls take lapsed tasks at once.
func soakEdges(t *testing.T, target *table, pollers int, lines ...string) *result.Result {
	small, err := scenario.Parse("small", fmt.Appendf(nil, "format: 1\nagents: %d\n%s", pollers, strings.Join(lines, "\n")), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if target.delays = true; target.takesOverdue == nil {
		target.lacks, target.takesOverdue = []fabric.Op{fabric.OpClaim}, []fabric.Op{fabric.OpClaimNext}
	}
	return soakTable(t, target, time.Second, 1, func(lease time.Duration) agents.Load { return cohort.LoadOf(small, lease) })
}

func tallyOf(found *result.Result, name string) check.Invariant {
	return found.Invariants[slices.IndexFunc(found.Invariants, func(i check.Invariant) bool { return i.Name == name })]
}

func violations(found *result.Result, name string) uint64 { return tallyOf(found, name).Violations }

func testedInPart(found *result.Result) bool {
	return slices.ContainsFunc(found.Invariants, func(i check.Invariant) bool { return i.UntestedPart != "" })
}

func TestACorrectTableIsTestedAtEveryEdge(t *testing.T) {
	for _, pollers := range []int{1, 2, 5, 40} {
		found := soakEdges(t, &table{margins: lengths{}}, pollers)
		if found.Verdict == result.Fail || found.Settling.Unaccounted > 0 || testedInPart(found) {
			t.Errorf("%d agents: %q, %+v, %+v", pollers, found.Reasons, found.Invariants, found.Settling)
		}
	}
}

func TestEachCallThatMisreadsTheDeadlineIsCaught(t *testing.T) {
	for _, op := range []fabric.Op{fabric.OpHeartbeat, fabric.OpRelease, fabric.OpFail, fabric.OpComplete} {
		for _, pollers := range []int{2, 40} {
			if found := soakEdges(t, &table{margins: lengths{op: -time.Hour}}, pollers); violations(found, "expires") == 0 {
				t.Errorf("%v ignores it, with %d agents: %q", op, pollers, found.Reasons)
			}
		}
		if found := soakEdges(t, &table{margins: lengths{op: 160 * ms}}, 40); violations(found, "honoured") == 0 {
			t.Errorf("%v is refused early: %q", op, found.Reasons)
		}
	}
}

func TestAHeartbeatThatAddsToTheDeadlineIsCaught(t *testing.T) {
	for _, pollers := range []int{2, 40} {
		if found := soakEdges(t, &table{renewal: time.Time.Add, margins: lengths{}}, pollers); violations(found, "expires") == 0 {
			t.Errorf("with %d agents: %q", pollers, found.Reasons)
		}
	}
	if found := soakEdges(t, &table{renewal: time.Time.Add}, 40); violations(found, "reclaimable") == 0 {
		t.Errorf("where a late holder is accepted: %q", found.Reasons)
	}
}

func TestAHeartbeatThatRenewsForATenthTooLongIsCaught(t *testing.T) {
	generous := func(_ time.Time, lease time.Duration) time.Time { return time.Now().Add(lease + lease/10) }
	for pollers := 1; pollers <= 20; pollers++ {
		if found := soakEdges(t, &table{renewal: generous, margins: lengths{}}, pollers); violations(found, "expires") == 0 {
			t.Errorf("with %d agents: %q", pollers, found.Reasons)
		}
	}
}

func TestASlightLoadCatchesAHeartbeatThatDoesNothing(t *testing.T) {
	hollow := func(deadline time.Time, _ time.Duration) time.Time { return deadline }
	for pollers := 2; pollers <= 12; pollers++ {
		if found := soakEdges(t, &table{renewal: hollow}, pollers, slight); violations(found, "exclusive") == 0 {
			t.Errorf("with %d agents: %q", pollers, found.Reasons)
		}
		if found := soakEdges(t, &table{}, pollers, slight); found.Verdict == result.Fail || found.Settling.Unaccounted > 0 {
			t.Errorf("a correct table, with %d agents: %q, %+v", pollers, found.Reasons, found.Settling)
		}
	}
}

func TestASlightLoadCatchesEachCallThatTakesASpentLease(t *testing.T) {
	for _, op := range []fabric.Op{fabric.OpHeartbeat, fabric.OpRelease, fabric.OpFail, fabric.OpComplete} {
		for _, status := range []fabric.Status{fabric.StatusOpen, fabric.StatusCompleted} {
			if found := soakEdges(t, &table{overlooks: map[fabric.Op]fabric.Status{op: status}}, 4, slight); found.Verdict != result.Fail {
				t.Errorf("%v of a task that is %v: %q", op, status, found.Reasons)
			}
		}
	}
}

func TestAClaimByIDThatRefusesALapsedTaskIsCaught(t *testing.T) {
	const eager = "poll: 10ms"
	if found := soakEdges(t, &table{margins: lengths{}, takesOverdue: []fabric.Op{fabric.OpClaimNext}}, 20, eager); violations(found, "reclaimable") == 0 {
		t.Errorf("%q", found.Reasons)
	}
	if found := soakEdges(t, &table{margins: lengths{}, takesOverdue: []fabric.Op{fabric.OpClaimNext, fabric.OpClaim}}, 20, eager); found.Verdict != result.Pass {
		t.Errorf("a correct table: %q", found.Reasons)
	}
}

func TestTasksThatAllComeBackLateAreCaught(t *testing.T) {
	for _, op := range []fabric.Op{fabric.OpCreate, fabric.OpClaim, fabric.OpHeartbeat, fabric.OpRelease, fabric.OpFail} {
		if found := soakEdges(t, &table{withholds: lengths{op: 4 * time.Second}}, 100); violations(found, "reclaimable") == 0 {
			t.Errorf("after %v: %q", op, found.Reasons)
		}
		if found := soakEdges(t, &table{withholds: lengths{op: 1900 * ms}}, 100); found.Verdict != result.Pass || testedInPart(found) {
			t.Errorf("within offer_within of %v: %q", op, found.Reasons)
		}
	}
}

var bothClaims = []fabric.Op{fabric.OpClaimNext, fabric.OpClaim}

func TestAClaimByIDWithAWrongLeaseIsCaught(t *testing.T) {
	for stretch, invariants := range map[float64][]string{0.8: {"honoured", "exclusive"}, 1.1: {"expires", "reclaimable"}} {
		// The more agents there are, the oftener a poll takes a new task before the claim by id does.
		for _, pollers := range []int{4, 30, 400, 401, 402, 403} {
			found := soakEdges(t, &table{margins: lengths{}, takesOverdue: bothClaims, stretch: stretch}, pollers, "duration: 5 leases")
			if !slices.ContainsFunc(invariants, func(name string) bool { return violations(found, name) > 0 }) {
				t.Errorf("%v times the lease, with %d agents: %q", stretch, pollers, found.Reasons)
			}
		}
	}
}

func TestAWrongInvalidateIsCaught(t *testing.T) {
	const open, claimed, completed, invalidated = fabric.StatusOpen, fabric.StatusClaimed, fabric.StatusCompleted, fabric.StatusInvalidated
	for name, c := range map[string]struct {
		invalidates map[fabric.Status]fabric.Status
		want        result.Verdict
	}{
		"correct":                {map[fabric.Status]fabric.Status{open: invalidated, claimed: invalidated}, result.Pass},
		"refused to a held task": {map[fabric.Status]fabric.Status{open: invalidated}, result.Pass},
		"leaves a task open":     {map[fabric.Status]fabric.Status{open: open, claimed: invalidated}, result.Fail},
		"leaves a task held":     {map[fabric.Status]fabric.Status{open: invalidated, claimed: claimed}, result.Fail},
		"always says ok":         {map[fabric.Status]fabric.Status{open: invalidated, claimed: invalidated, completed: completed, invalidated: invalidated}, result.Pass},
	} {
		for _, claims := range [][]fabric.Op{nil, bothClaims} {
			if found := soakEdges(t, &table{margins: lengths{}, takesOverdue: claims, invalidates: c.invalidates}, 4); found.Verdict != c.want {
				t.Errorf("%s, with %v: %v, %q", name, claims, found.Verdict, found.Reasons)
			}
		}
	}
}
