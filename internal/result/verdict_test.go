package result

import (
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/check"
)

func TestDecide(t *testing.T) {
	held := check.Report{Calls: 10, Invariants: []check.Invariant{{Name: "exclusive", Checked: 3}, {Name: "expires"}, {Name: "monotonic", NotApplicable: "no tokens"}}}
	violated := check.Report{Calls: 10, Invariants: []check.Invariant{{Name: "exclusive", Checked: 3, Violations: 2}}}
	for name, c := range map[string]struct {
		result  Result
		verdict Verdict
		status  int
		reason  string
	}{
		"nothing recorded":        {Result{}, Inconclusive, 3, "no calls"},
		"held":                    {Result{Report: held}, Pass, 0, "not tested: expires"},
		"held, with a doubt":      {Result{Report: held, Doubts: []string{"thin"}}, Inconclusive, 3, "thin"},
		"violated, with a doubt":  {Result{Report: violated, Doubts: []string{"thin"}}, Fail, 1, "exclusive was violated 2 times"},
		"a threshold failed":      {Result{Report: held, Thresholds: []Threshold{{Rule: "fast", Verdict: Fail}}}, Fail, 1, "threshold failed: fast"},
		"a threshold without say": {Result{Report: held, Thresholds: []Threshold{{Rule: "fast"}}}, Inconclusive, 3, "threshold undecided: fast"},
		"amnesia":                 {Result{Report: held, Amnesia: &Amnesia{Compared: 9, Changed: 1}}, Fail, 1, "1 of 9 tasks"},
	} {
		c.result.Decide()
		if got := c.result; got.Verdict != c.verdict || got.Verdict.ExitStatus() != c.status || !strings.Contains(strings.Join(got.Reasons, "\n"), c.reason) {
			t.Errorf("%s: %v because %q", name, got.Verdict, got.Reasons)
		}
	}
}
