package workflows

import (
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

func TestSevenDaysKeepEveryHistoryShort(t *testing.T) {
	s := newStage(workflowapi.Prepared{Cohorts: 1, Faults: true}, week)
	s.faultEvery, s.cohortLife = 20*time.Minute, 20*time.Minute
	if testenv.Full() {
		s.faultEvery = 90 * time.Second
		s.env.SetTestTimeout(10 * time.Minute)
	}
	s.run(t, workflowapi.Soak)
	injected, placed := s.count(workflowapi.Inject), s.count(workflowapi.Place)
	t.Logf("%d faults and %d incarnations; bytes carried to the next history: %d", injected, placed, s.carried)
	if s.elapsed() < week || injected < int(week/s.faultEvery) || s.count(workflowapi.Heal) != injected || placed < 500 {
		t.Errorf("after %v, %d faults were healed", s.elapsed(), s.count(workflowapi.Heal))
	}
	for _, name := range []string{workflowapi.Soak, cohortWorkflow, faultsWorkflow} {
		days := s.events[name]
		t.Logf("events in %-6s %5d", name, *days)
		// Temporal warns at 10,240. A soak adds only the steps that end it.
		if slices.Max(days[:]) > 1500 || days[6] > days[0] && (name != workflowapi.Soak || days[6] > days[0]+2*activityEvents) {
			t.Errorf("the history of %s grows too long", name)
		}
	}
	// Its numbers gain a few digits.
	if s.carried[0] == 0 || s.carried[6] > s.carried[0]+16 {
		t.Error("what a workflow carries to its next history grows")
	}
}
