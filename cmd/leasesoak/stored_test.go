package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/cluster/embedded"
	"github.com/leasesoak/leasesoak/internal/dev/fixtures"
	"github.com/leasesoak/leasesoak/internal/result"
)

// storedFormats are the folders of fixtures.
var storedFormats = []string{"v1", "v2", "v3"}

func (u *user) storedResult(dir string) *result.Result {
	u.Helper()
	stored, err := result.Read(dir)
	if err != nil {
		u.Fatal(err)
	}
	return stored
}

// counts returns a result's numbers by name, without those that are zero.
func counts(r *result.Result) map[string]uint64 {
	all := map[string]uint64{}
	add := func(name string, count uint64) {
		if count > 0 {
			all[name] = count
		}
	}
	add("calls", r.Calls)
	add("tasks", r.Tasks)
	add("violating tasks", r.ViolatingTasks)
	add("witnesses", uint64(len(r.Witnesses)))
	add("dropped calls", r.History.DroppedCalls)
	for _, invariant := range r.Invariants {
		add(invariant.Name+" checked", invariant.Checked)
		add(invariant.Name+" violations", invariant.Violations)
		add(invariant.Name+" undecided", invariant.Undecided)
	}
	for _, hazard := range r.Hazards {
		add(hazard.Name, hazard.Count)
	}
	return all
}

// recounted has the counts that differ from those stored. Since format 1, the
// checker has changed how it counts claims whose answers were lost, which moves
// some cases between checked and undecided. It also blames expires for a late call
// that overlaps a rival's claim, which moves three violations there from fenced,
// and counts the refusal of such a call as a test of neither. A refusal tests fenced
// only beside a successor's live lease.
var recounted = map[string]map[string]uint64{
	"v1/passing": {"expires checked": 4, "fenced checked": 7},
	"v1/failing": {"expires checked": 16, "expires violations": 10, "fenced checked": 23, "fenced violations": 23},
	"v1/capped-chaos": {
		"conserved checked": 229, "exclusive checked": 16, "exclusive undecided": 5, "honoured checked": 53, "honoured undecided": 239,
		"reclaimable undecided": 2, "truthful checked": 150, "truthful undecided": 355, "expires checked": 6, "fenced checked": 1,
	},
	"v2/capped-failing": {"expires checked": 22, "fenced checked": 72},
	"v3/capped-failing": {"expires checked": 11, "fenced checked": 103},
}

func TestStoredRunsOpenWithTheirVerdictsAndCounts(t *testing.T) {
	for name, status := range map[string]int{"v1/passing": 0, "v1/failing": 1, "v1/capped": 0, "v1/capped-chaos": 3, "v2/capped-failing": 1, "v3/capped-failing": 1} {
		t.Run(name, func(t *testing.T) {
			u, dir := newUser(t), fixtures.Unpack(t, name)
			want := u.storedResult(dir)
			got := u.start("check", "--json", dir).exits(status).result()
			if got.Verdict != want.Verdict || *got.History != *want.History || !reflect.DeepEqual(got.Latency, want.Latency) {
				t.Errorf("%v because %q, with %+v; the run had %v, with %+v", got.Verdict, got.Reasons, got.History, want.Verdict, want.History)
			}
			wantCounts := counts(want)
			maps.Copy(wantCounts, recounted[name])
			if gotCounts := counts(got); !reflect.DeepEqual(gotCounts, wantCounts) {
				t.Errorf("check counts\n%v\nand the run counted\n%v", gotCounts, wantCounts)
			}
			report := u.start("report", dir)
			report.status()
			text := strings.Join(strings.Fields(strings.ReplaceAll(report.stdout.String(), ",", "")), " ")
			rows := []string{strings.ToUpper(want.Verdict.String())}
			for _, invariant := range want.Invariants {
				rows = append(rows, fmt.Sprintf("%s %d %d %d ", invariant.Name, invariant.Checked, invariant.Undecided, invariant.Violations))
			}
			for _, row := range rows {
				if !strings.Contains(text, row) {
					t.Errorf("the report does not say %q:\n%.1000s%s", row, &report.stdout, &report.stderr)
				}
			}
		})
	}
}

func TestAStoredKilledRunResumesToAPass(t *testing.T) {
	if !embedded.HasTemporal {
		t.Skip("the run's workflow is in the embedded Temporal's database")
	}
	for _, format := range storedFormats {
		t.Run(format, func(t *testing.T) {
			u, dir := newUser(t), fixtures.Unpack(t, format+"/killed")
			before := u.storedResult(dir)
			found := u.start("resume", "--json", dir).exits(0).result()
			if found.Calls <= before.Calls || found.Load.Seconds != 24 || found.IncidentTotals[result.IncidentGap] == 0 {
				t.Errorf("%d calls after %d, with %+v and %v", found.Calls, before.Calls, found.Load, found.IncidentTotals)
			}
			if kept := len(before.Timeline); kept == 0 || !slices.Equal(found.Timeline[:kept], before.Timeline) {
				t.Errorf("the timeline was\n%+v\nand is now\n%+v", before.Timeline, found.Timeline)
			}
			if len(found.Thresholds) != 2 || found.Thresholds[0].Samples != found.Latency["claim_next"].Count {
				t.Errorf("the thresholds %+v do not cover all of %+v", found.Thresholds, found.Latency["claim_next"])
			}
			if again := u.start("check", "--json", dir).exits(0).result(); !reflect.DeepEqual(counts(again), counts(found)) {
				t.Errorf("check counts\n%v\nand the run counted\n%v", counts(again), counts(found))
			}
		})
	}
}
