package check_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

// held gives a a lease that ends between 3 and 3.1.
const held = "new; 1-1.1 a claim; "

// historyCase lists every finding that its script must give, and so no other.
type historyCase struct{ name, promises, script, want string }

var cases = []historyCase{
	{"handover", "", held + "3-3.1 b claim", ""},
	{"grant inside a lease", "", held + "2.8-2.9 b claim", "exclusive"},
	{"three winners are one fault", "", "new; 1-1.3 a claim; 1.1-1.4 b claim; 1.2-1.5 c claim; 2 b complete", "exclusive"},
	{"the slow answer came first", "", "new; 1-5 a claim; 3.5-3.6 b claim", ""},
	{"clock read before the grant", "", held + "1.2-3.3 b claim; 3.4-3.5 c claim", ""},
	{"the last of three winners may be the holder", "", "new; 1-1.3 a claim token=1; 1.1-1.4 b claim token=2; 1.2-1.5 c claim token=3; 2 c complete token=3", "exclusive"},
	{"renewal without effect", "", held + "2.9 a heartbeat; 4 b claim", "exclusive"},
	{"renewal resets", "", held + "1.5 a heartbeat lease=0.5; 2.2 b claim", ""},
	{"renewal extends", "renewal=extend", held + "1.5 a heartbeat lease=0.5; 2.2 b claim", "exclusive"},
	{"within tolerance", "tolerance=0.3", held + "2.8 b claim", ""},
	{"past tolerance", "tolerance=0.1", held + "2.8 b claim", "exclusive"},

	{"a step forward ends a lease", "", held + "1.5-9 clock by=5; 2 b claim", "clock_moved"},
	{"a step explains nothing of a monotonic clock", "clock=monotonic", held + "1.5-9 clock by=5; 2 b claim", "exclusive"},
	{"a small step explains little", "", held + "1.5-9 clock by=0.5; 2 b claim", "exclusive"},
	{"a step explains nothing before it", "", held + "2 b claim; 2.5-9 clock by=5", "exclusive"},
	{"a step explains no lease granted after it", "", held + "0.2-0.9 clock by=5; 2 b claim", "exclusive"},
	{"a renewal after a step is timed afresh", "", held + "1.2-1.4 clock by=5; 1.5 a heartbeat; 2 b claim", "exclusive"},
	{"a slow call brings its reading of the clock along", "", "new; 0.5-0.7 clock by=5; 0.6-2 b claim; 1-1.1 a claim; 1.2 a heartbeat; 2.1 b complete", "clock_moved"},
	{"a step that changes nothing", "", held + "0.5-9 clock by=5; 2 a heartbeat; 4.5 b claim", ""},
	{"the step back prolongs a lease", "", held + "0.5-2 clock by=5; 7 a complete", "clock_moved"},
	{"the step back prolongs it only so far", "", held + "0.5-2 clock by=5; 8.2 a complete", "expires"},
	{"a clock that is behind revives a lease", "", held + "3.5 a heartbeat refused; 4-9 clock by=-3; 5 a complete", "clock_moved"},
	{"a clock that was behind prolongs nothing", "", held + "0.5-2 clock by=-5; 3.5 a complete", "expires"},
	{"setting a slow clock right ends a lease", "", held + "0.5-1.5 clock by=-5; 2 a complete refused", "clock_moved"},
	{"the step back keeps a task from claimers", "offer_within=1", held + "0.5-2 clock by=9; polls 3-11", "clock_moved"},
	{"a task stays away for longer than the step", "offer_within=1", held + "0.5-2 clock by=3; polls 7-11", "reclaimable"},
	{"a step does not reopen a task", "", held + "0.5-9 clock by=5; 2 a complete; 3 b claim", "final"},
	{"a step does not excuse a zombie", "", held + "0.5-9 clock by=5; 4 b claim; 5 a complete", "fenced"},
	{"a step does not set a counter back", "", "new; 1 a claim token=2; 2-9 clock by=-5; 4 b claim token=1", "monotonic"},
	{"a step sets a time stamp back", "", "new; 1 a claim token=1800000001; 2-9 clock by=-5; 4 b claim token=1799999999", "clock_moved"},

	{"holder refused", "", held + "2 a complete refused", "honoured"},
	{"holder refused near the end", "", held + "2.9-3 a complete refused", ""},
	{"holder refused with an old token", "", "new; 1 a claim token=1; 4 a claim token=2; 5 a release refused token=1", ""},
	{"refusals disagree on the deadline", "", "new; 1-3 a claim; 4.6 b claim refused; 4.7 a complete; 4 a heartbeat refused", "reclaimable"},

	{"late complete", "", held + "3.2 a complete", "expires"},
	{"late complete in the slack", "expiry_slack=0.5", held + "3.5 a complete", ""},
	{"late complete past the slack", "expiry_slack=0.5", held + "3.7 a complete", "expires"},
	{"late release, and a rival that is answered first", "", held + "4-4.3 a release; 4.1-4.2 b claim", "expires"},
	{"late release, and a rival that is sent first", "", held + "4-4.2 b claim; 4.1-4.3 a release", "expires"},
	{"late release, and a rival that is done before it", "", held + "4-4.1 b claim; 4.2-4.3 a release", "fenced"},
	{"a late complete beside a rival's", "", held + "4-4.5 a complete; 4.1-4.2 b claim; 4.25-4.3 b complete", "final"},
	{"a second release beside a rival", "", held + "2 a release; 4-4.3 a release; 4.1-4.2 b claim", "fenced"},
	{"unbounded slack", "expiry_slack=unbounded", held + "900 b claim refused; 901 a complete", ""},
	{"late holder", "late_holder=accepted", held + "5 a heartbeat; 6 a complete", "late_accepted"},
	{"late holder after a rival", "late_holder=accepted", held + "4 b claim; 5 a complete", "fenced"},

	{"zombie", "", held + "4 b claim; 5 a heartbeat; 6.5 b complete", "fenced"},
	{"old token", "", "new; 1 a claim token=1; 4 a claim token=2; 5 a release token=1", "fenced"},
	{"token handed on", "", "new; 1 a claim token=1; 2 b heartbeat token=1; 3.5 a complete token=1", ""},
	{"stale release frees the successor", "stale_holder=accepted", held + "4 b claim; 4.5 a release; 5 c claim", "stale_accepted"},
	{"stale complete after the end", "stale_holder=accepted", held + "4 b claim; 5 b complete; 6 a complete", "stale_accepted"},
	{"a stranger is no past holder", "stale_holder=accepted", held + "2 b complete", "fenced"},
	{"the live holder is not stale", "stale_holder=accepted", held + "2.9 a heartbeat; 4 b claim", "exclusive"},
	{"a shared name uses a rival's lease", "holders=shared", held + "4 b claim; 5 a complete; 5.5 b complete refused", "stale_accepted"},
	{"a shared name, and no live lease", "holders=shared", held + "4 b claim; 6.5 a heartbeat", "expires"},
	{"a shared name, and no lease at all", "holders=shared", held + "2 a release; 2.5 b complete", "fenced"},
	{"a shared name completes twice", "holders=shared", held + "2 a complete; 2.5 b complete", "final"},
	{"a shared name is still owed its lease", "holders=shared", held + "1.5 a heartbeat; 2 a complete refused", "honoured"},
	{"a shared name does not share tokens", "holders=shared", "new; 1 a claim token=1; 4 b claim token=2; 5 a release token=1", "fenced"},

	{"never freed", "", held + "5 b claim refused; 6 b claim refused", "reclaimable"},
	{"release without effect", "", held + "2 a release; 2.5 b claim refused", "reclaimable"},
	{"unoffered", "", held + "polls 2-20", "reclaimable"},
	{"completed amid a violation", "", "new; 1-1.1 a claim; 1.05-1.45 c claim; 1.2-1.5 b claim; 1.4-1.6 b complete; polls 2-20", "exclusive"},
	{"unoffered within the limit", "", held + "polls 2-7", ""},
	{"unoffered past a shorter limit", "offer_within=1", held + "polls 2-7", "reclaimable"},
	{"no limit on offers", "offer_within=unbounded", held + "polls 2-20", ""},
	{"two empty answers", "", held + "5 p claim_next empty; 50 p claim_next empty", ""},
	{"unoffered under a fault", "", held + "polls 2-12; 4-9 fault", ""},
	{"unoffered after a fault", "", held + "polls 2-15; 4-9 fault", "reclaimable"},
	{"unoffered under an unresolved call", "request_lifetime=10", held + "2 a heartbeat unknown; polls 2-17", ""},
	{"unoffered under a slow refusal", "", held + "4-9 a heartbeat refused; polls 2-12", ""},
	{"unoffered while others are served", "", held + "polls 2-12; 5.1 m create task=2; 5.2 b claim_next task=2; 5.3 b complete task=2", "reclaimable"},
	{"waiting in a backlog", "", "new; 0 m create task=2; polls 1-7; 4.2 b claim_next task=2; 4.3 b complete task=2", ""},
	{"never offered, and no get", "lacks=get", "new; polls 1-9", "conserved"},

	{"granted after completion", "", held + "2 a complete; 5 b claim_next; 6 b complete", "final"},
	{"completed twice", "", held + "2 a complete; 2.5 a complete", "final"},
	{"invalidated after completion", "", held + "2 a complete; 2.5 b invalidate", "final"},
	{"granted after completion, however stale", "stale_holder=accepted", held + "2 a complete; 5 b claim", "final"},

	{"vanished", "", "new; 5 a get missing; 6 a get missing; polls 7-20", "conserved"},
	{"vanished, but reads lag", "reads=stale", "new; 5 a get missing", ""},
	{"deleted once finished", "", held + "2 a complete; 5 a get missing", ""},
	{"nobody created it", "complete", "1 a claim; 2 a complete", "conserved"},
	{"created before the recording", "", "1 a heartbeat; 2 a complete", ""},
	{"created in a gap", "complete", "0-0.5 gap; 1 a claim", ""},
	{"created by a lost call", "complete", "0 m create unknown; 1 a claim", ""},
	{"claim sent before the create", "complete", "1-2 a claim_next; 1.5-1.6 m create", ""},
	{"waits to be admitted", "admission=true", "new; 1 a claim refused; polls 1-9; 10 m admit; 11 a claim", ""},
	{"granted before it was admitted", "admission=true", "new; 1 a claim", "conserved"},

	{"token repeats", "", "new; 1 a claim token=4; 4 b claim token=4; 7 c claim token=5", "monotonic"},
	{"token falls in the only possible order", "", "new; 1-4 a claim token=4; 3.1-3.2 b claim token=3", "monotonic"},
	{"a race breaks no token", "", "new; 1-1.1 a claim token=1; 1.05-1.2 b claim token=2; 1.1-4 c claim token=3; 4.5 c heartbeat token=3", "exclusive"},
	{"opaque tokens", "tokens=opaque", "new; 1 a claim token=4; 4 b claim token=3", ""},

	{"reads open inside a lease", "", held + "2 b get open", "truthful"},
	{"a lagging read", "reads=stale", held + "2 b get open", ""},
	{"a read from the future", "reads=stale", held + "2 b get completed", "truthful"},
	{"reads another holder", "", held + "2 b get claimed holder=b", "truthful"},
	{"grant names another holder", "", "new; 1 a claim holder=b", "truthful"},
	{"grant shows a later holder", "", "new; 1-4 a claim holder=b; 3.5 b claim", ""},
	{"lazy expiry", "", held + "9 b get claimed holder=a", ""},
	{"deadline moves by itself", "", "new; 1 a claim deadline=503; 2 b get claimed deadline=510", "truthful"},
	{"deadline is rounded", "", "new; 1 a claim deadline=503; 2 b get claimed deadline=504", ""},
	{"deadline on another replica", "", "new; 1 a claim deadline=503 replica=x; 2 b get claimed deadline=510 replica=y", ""},
	{"the target's clock steps", "", "new; 1 a claim deadline=503; 1.5 c claim task=2 deadline=510; 2 b get claimed deadline=510", ""},

	{"lost release", "", held + "1.5 a release unknown; 2 b claim", ""},
	{"failed release", "", held + "1.5 a release failed; 2 b claim", "exclusive"},
	{"lost release lands on the next lease", "", held + "2 a release unknown; 4 a claim; 5 b claim", ""},
	{"a token stops it", "", "new; 1 a claim token=1; 2 a release unknown token=1; 4 a claim token=2; 5 b claim token=3", "exclusive"},
	{"lost renewal lands late", "request_lifetime=1", held + "2 a heartbeat unknown; 5 a complete", ""},
	{"lost renewal has a limit", "request_lifetime=1", held + "2 a heartbeat unknown; 5.1 a complete", "expires"},
	{"a pause prolongs it", "request_lifetime=1", "new; 1 a claim unknown; 1.5-6 fault; 6-9 fault; 11 b claim refused", ""},
	{"but not for ever", "request_lifetime=1", "new; 1 a claim unknown; 1.5-6 fault; 6-9 fault; 12 b claim refused", "reclaimable"},
	{"lost claim_next may hold it", "request_lifetime=1", "new; 1 a claim_next unknown; 3.9 b claim refused", ""},
	{"for one lease", "request_lifetime=1", "new; 1 a claim_next unknown; 4.1 b claim refused", "reclaimable"},
	{"and only for its sender", "", held + "3.5 c claim_next unknown; 5 a complete", "expires"},
	{"but cannot take a live lease", "", held + "1.5 c claim_next unknown; 2 a complete refused", "honoured"},
	{"a read shows its sender", "", "new; 1 c claim_next unknown; 2 b get claimed holder=c", ""},
	{"and nobody else", "", "new; 1 c claim_next unknown; 5 b get claimed holder=d", "truthful"},
	{"it may be why a task is not offered", "request_lifetime=10", held + "3.5 c claim_next unknown; polls 2-19", ""},
	{"until it must have lapsed", "request_lifetime=10", held + "3.5 c claim_next unknown; polls 2-21", "reclaimable"},
	{"one does not keep two from claimers", "", held + "0 m create task=2; 0.5 c claim_next unknown; polls 2-9", "reclaimable"},
	{"two do", "", held + "0 m create task=2; 0.5 c claim_next unknown; 0.6 d claim_next unknown; polls 2-9", ""},
	{"one does not explain two refusals", "", "new; 0 m create task=2; 1 c claim_next unknown; 2 a claim refused; 3 a claim refused task=2", "reclaimable"},
	{"nor two reads", "", "new; 0 m create task=2; 1 c claim_next unknown; 2 a get claimed; 3 a get claimed task=2", "truthful"},
	{"but many refusals of one task", "", "new; 1 c claim_next unknown; 2 a claim refused; 3 a claim refused; 9 b claim refused", ""},
	{"each explains a refusal in its time", "request_lifetime=1", "new; 0 m create task=2; 1 c claim_next unknown; 2 a claim refused; 8 c claim_next unknown; 9 a claim refused task=2", ""},
	{"nor one that ends before it is given up on", "", held + "0.5-5.5 c claim_next unknown; 1.5 a heartbeat refused", "honoured"},
	{"nor can a claim by id", "", held + "1.2-6.2 c claim unknown; 1.5 a heartbeat refused", "honoured"},
	{"one may explain a late call", "holders=shared", held + "0.5 c claim_next unknown; 5 a complete", "stale_accepted"},
	{"but not two", "holders=shared", held + "0 m create task=2; 1.2 a claim task=2; 0.5 a claim_next unknown; 5 a complete; 5.1 a complete task=2", "expires"},
	{"nor two of its own sender's", "", held + "0 m create task=2; 1.2 a claim task=2; 0.5 a claim_next unknown; 5 a complete; 5.1 a complete task=2", "expires"},
	{"nor hide a second winner", "", "new; 0.2 c claim_next unknown; 0.3 d claim unknown; 9 a claim; 10 b claim", "exclusive"},

	{"gap", "", held + "1.5-2 gap; 2.5 b claim", ""},
	{"lease from a gap", "", "new; 1-2 gap; 30 b claim refused; polls 3-30", ""},
	{"a gap cannot revive", "", held + "2 a complete; 3-4 gap; 5 b claim", "final"},
	{"strict again after a gap", "", "new; 1-2 gap; 3 a claim; 4 b claim", "exclusive"},
	{"restart keeps", "", held + "1.5-2 restart; 2.5 b claim", "exclusive"},
	{"restart drops", "on_restart=drops", held + "1.5-2 restart; 2.5 b claim", ""},
	{"restart did not drop", "on_restart=drops", held + "1.5-2 restart; 2.2 a heartbeat; 2.5 b claim", "exclusive"},
	{"restart refills", "on_restart=refills", held + "2-6 restart; 7.9 a complete", ""},
	{"restart refills once", "on_restart=refills", held + "2-6 restart; 8.1 a complete", "expires"},
	{"restart refills a lease of unknown length", "on_restart=refills", "new; 1-2 gap; 3 b get claimed; 4 b get open; 5-6 restart; 20 b claim refused", ""},
	{"a pause holds up the sweep", "expiry_slack=0.5", held + "2-6 fault; 6.2 a complete", ""},
	{"disconnect keeps", "", held + "1.5 a disconnect; 2 b claim", "exclusive"},
	{"disconnect drops", "on_disconnect=drops", held + "1.5 a disconnect; 2 b claim", ""},
	{"another's disconnect", "on_disconnect=drops", held + "1.5 c disconnect; 2 b claim", "exclusive"},

	{"work overlaps", "", held + "1.1-6 a work; 4 b claim; 4.1-5 b work", "work_done_twice"},
	{"work outlasts a later grant", "", held + "4 b claim; 4.5-6 a work", "work_done_twice"},
	{"work ends in time", "", held + "1.1-3.9 a work; 4 b claim; 4.1-5 b work", ""},
	{"the slow grant was the earlier", "", "new; 1-5 a claim; 3.5 b claim; 3.6-5.4 b work", ""},
}

// findings lists an invariant or a hazard once for each time it was found.
func findings(report check.Report) string {
	names := broken(report)
	for _, hazard := range report.Hazards {
		names = append(names, slices.Repeat([]string{hazard.Name}, int(hazard.Count))...)
	}
	return strings.Join(names, " ")
}

func TestCases(t *testing.T) {
	for _, c := range slices.Concat(cases, queueCases) {
		t.Run(c.name, func(t *testing.T) {
			report := judge(script(t, c.promises, c.script))
			if got := findings(report); got != c.want {
				t.Fatalf("found %q, want %q", got, c.want)
			}
			if len(report.Witnesses) != len(strings.Fields(c.want)) {
				t.Fatalf("%d witnesses", len(report.Witnesses))
			}
			for _, w := range report.Witnesses {
				if got := findings(judgeAsFile(t, w.Header, w.Records)); got != c.want || len(w.Calls) > 6 {
					t.Errorf("the witness of %d calls gives %q: %s", len(w.Calls), got, w.Sentence)
				}
			}
		})
	}
}

func TestCountsOnlyRealTests(t *testing.T) {
	for _, c := range []struct{ name, promises, script, want string }{
		{"a create alone", "complete", "new", ""},
		{"nothing lapses and nobody competes", "complete", "new; 1 a claim_next; 2 a complete", "honoured conserved"},
		{"too near the deadline to tell", "", held + "3.05 b claim refused; 3.06 a complete", "conserved"},
		{"a gap hides everything", "", "0-9 gap; 1 a claim; 2 b claim refused; 2.5 a complete", ""},
		{"audits", "", held + "2 b claim refused; 2.1 b get claimed", "exclusive conserved truthful"},
		{"a late call, and a rival that is answered first", "", held + "4-4.3 a release refused; 4.1-4.2 b claim", "reclaimable conserved"},
		{"a late call, and a rival that is answered last", "", held + "4-4.2 a release refused; 4.1-4.3 b claim", "reclaimable conserved"},
		{"a late call before a rival", "", held + "4-4.1 a release refused; 4.2-4.3 b claim", "expires reclaimable conserved"},
		{"a late call beside a rival's renewal", "", held + "4 b claim; 4.2-4.5 a release refused; 4.3 b heartbeat", "honoured fenced reclaimable conserved"},
		{"a spent lease on a task that nobody holds", "", held + "2 a release; 2.5 a heartbeat refused", "honoured conserved"},
		{"a past holder after its successor", "", held + "4 b claim; 4.1 b complete; 4.5 a heartbeat refused", "honoured reclaimable conserved"},
		{"a past holder after its successor's lease", "", held + "4 b claim; 7 a heartbeat refused", "reclaimable conserved"},
		{"a past holder beside its successor's end", "", held + "4 b claim; 4.2-4.5 a heartbeat refused; 4.3 b release", "honoured reclaimable conserved"},
		{"a spent lease where holders are shared", "holders=shared", held + "2 a release; 2.5 a heartbeat refused", "honoured fenced conserved"},
		{"a spent lease where a task is granted once", "attempts=1 attempts_count=grants", held + "2 a complete; 2.5 a heartbeat refused", "honoured fenced conserved"},
		{
			"create, claim_next and complete suffice", "complete",
			"new; 1 a claim_next token=1; 3.5 a complete refused token=1; 4 b claim_next token=2; 4.5 p claim_next empty;" +
				"5 a complete refused token=1; 5.5 b complete token=2; 6 p claim_next empty",
			"exclusive honoured expires fenced reclaimable final conserved monotonic",
		},
		{
			"a fixed list", "lacks=create", "1 a claim; 2 b claim refused; 2.5 a heartbeat; 5 a release refused; 6 b claim; 7 a release refused",
			"exclusive honoured expires fenced reclaimable",
		},
	} {
		var tested []string
		for _, invariant := range judge(script(t, c.promises, c.script)).Invariants {
			if invariant.Checked > 0 {
				tested = append(tested, invariant.Name)
			}
		}
		if got := strings.Join(tested, " "); got != c.want {
			t.Errorf("%s: tested %q, want %q", c.name, got, c.want)
		}
	}
}

func TestWhatALostClaimExcusesIsUndecided(t *testing.T) {
	for text, want := range map[string]check.Invariant{
		held + "4 b claim_next":                                       {Checked: 1},
		held + "3.5 c claim_next unknown; polls 4-19":                 {Undecided: 1},
		held + "3.5 c claim_next unknown; polls 4-9; 10 b claim_next": {Undecided: 1},
		held + "3.5 c claim_next unknown; 4 b claim refused":          {Undecided: 1},
	} {
		want.Name = "reclaimable"
		if got := judge(script(t, "", text)).Invariants; !slices.Contains(got, want) {
			t.Errorf("%s: want %+v in %+v", text, want, got)
		}
	}
}

func TestWhatARuleLeftUntestedIsNamed(t *testing.T) {
	const (
		second   = "0 m create task=2; 1 b claim task=2; "
		refusals = "4 a heartbeat refused; 4.1 a release refused; 4.2 a complete refused; "
		// The grant of the first task starts the count of empty polls afresh for the second.
		overdue = held + second + "polls 3.5-6; 6.2 c claim_next; 6.3 c complete; "
	)
	for text, want := range map[string]check.Invariant{
		held + "4 a heartbeat refused":                                                   {Name: "expires", Checked: 1, UntestedPart: "no lapsed lease was tried with complete or release"},
		held + refusals + "5 m create task=2":                                            {Name: "expires", Checked: 3, UntestedPart: "no lease was tried once its renewal had lapsed"},
		held + refusals + "1.5 a heartbeat":                                              {Name: "expires", Checked: 3, UntestedPart: "no lease was tried once it had lapsed without a renewal"},
		held + refusals + second + "1.5 b heartbeat task=2; 4 b complete refused task=2": {Name: "expires", Checked: 4},
		overdue + "polls 6.5-6.5; 6.8 d claim_next task=2":                               {Name: "reclaimable", Checked: 2},
		overdue + "polls 6.5-8; 8.2 d claim_next task=2": {
			Name: "reclaimable", Checked: 1, Undecided: 1, UntestedPart: "1 task came later than offer_within, but among other grants, so it may have been a backlog",
		},
		overdue + "polls 6.5-8; 8.2 d claim_next task=2; 6.4 e claim_next unknown": {Name: "reclaimable", Checked: 1, Undecided: 1},
		overdue + "polls 6.5-8; 8.2 d claim_next task=2; 5-5.5 fault":              {Name: "reclaimable", Checked: 2},
		held + "2 a heartbeat; polls 2.5-3; 3.8 a complete":                        {Name: "exclusive", Checked: 1, UntestedPart: "nobody claimed while a lease was alive only by its renewal"},
		held + "2 a heartbeat; polls 2.5-3.5; 3.8 a complete":                      {Name: "exclusive", Checked: 1},
		held + "2 a heartbeat; 3.5 b claim refused":                                {Name: "exclusive", Checked: 1},
		held + "2 a fail; polls 2.5-2.5; 3 m create failed task=2 delay=1":         {Name: "punctual", Checked: 1, UntestedPart: "no create with a delay succeeded"},
		held + "2 a fail; polls 2.5-2.5; 3 m create task=2 delay=1":                {Name: "punctual", Checked: 1},
	} {
		if got := judge(script(t, "backoff=1s", text)).Invariants; !slices.Contains(got, want) {
			t.Errorf("%s: want %+v in %+v", text, want, got)
		}
	}
}

func TestAPartStaysUntestedUntilSomeHistoryTestsIt(t *testing.T) {
	none, part, whole := check.Invariant{}, check.Invariant{Checked: 1, UntestedPart: "a part"}, check.Invariant{Checked: 1}
	for _, c := range []struct {
		name    string
		tallies []check.Invariant
		want    string
	}{
		{"expires", []check.Invariant{none, part, none}, "a part"},
		{"expires", []check.Invariant{part, whole, part}, ""},
		{"reclaimable", []check.Invariant{whole, part, whole}, "a part"},
	} {
		sum := check.Invariant{Name: c.name}
		for _, tally := range c.tallies {
			sum.Add(tally)
		}
		if sum.UntestedPart != c.want {
			t.Errorf("%+v make %+v", c.tallies, sum)
		}
	}
}

func TestAnswersAreCountedByTheirWords(t *testing.T) {
	header, records := script(t, "", held+"1.5 b claim refused; 1.6 b claim refused; 1.7 b claim refused; 2 a complete refused")
	for i, text := range []string{"task 1 is frozen", "task 1 is held by a1", "task 1 is held by a2", "lease lost"} {
		records[2+i].Answer = text
	}
	report := judgeAsFile(t, header, records)
	want := []check.Answer{
		{Call: fabric.OpClaim, Outcome: fabric.Refused, Text: "task 1 is held by a1", Count: 2},
		{Call: fabric.OpClaim, Outcome: fabric.Refused, Text: "task 1 is frozen", Count: 1},
		{Call: fabric.OpComplete, Outcome: fabric.Refused, Text: "lease lost", Count: 1},
	}
	if !slices.Equal(report.Answers, want) {
		t.Errorf("got %+v", report.Answers)
	}
	if calls := report.Witnesses[0].Calls; calls[len(calls)-1].Answer != "lease lost" {
		t.Errorf("the witness has %+v", calls)
	}
}

func TestAnswersInEverNewWordsAreBounded(t *testing.T) {
	c := check.New(history.Header{})
	for i := range 1000 {
		c.Add(&history.Record{Op: fabric.OpGet, Outcome: fabric.Failed, Answer: strings.Repeat("o", i+1)})
	}
	if got := c.Report().Answers; len(got) != 17 || got[0].Text != "(other)" || got[0].Count != 984 {
		t.Errorf("got %d, the first %+v", len(got), got[0])
	}
}

func TestNotApplicable(t *testing.T) {
	for promises, want := range map[string]string{
		"":                                     "",
		"lacks=get tokenless":                  "monotonic truthful",
		"lacks=create tokens=opaque":           "final conserved monotonic",
		"stale_holder=accepted reads=stale":    "expires fenced truthful",
		"holders=shared":                       "",
		"late_holder=accepted":                 "expires",
		"expiry_slack=unbounded lacks=release": "expires reclaimable",
		"offer_within=unbounded lacks=claim":   "reclaimable",
	} {
		var excused []string
		for _, invariant := range judge(script(t, "attempts=3 "+promises, "new; 0 m create task=2 delay=1 group=g unique=u; 9 a fail failed")).Invariants {
			if invariant.NotApplicable != "" {
				excused = append(excused, invariant.Name)
			} else if new(check.Report).Advice(invariant.Name) == "" {
				t.Errorf("no advice for %s", invariant.Name)
			}
		}
		if got := strings.Join(excused, " "); got != want {
			t.Errorf("%q excuses %q, want %q", promises, got, want)
		}
	}
}

func TestWitnessTimesHaveNoStrayDigits(t *testing.T) {
	header, records := script(t, "", "new; 8 a claim; 9 b claim")
	records[2].Start = 8708132 * time.Microsecond
	records[2].End = records[2].Start
	w := judge(header, records).Witnesses[0]
	last := w.Calls[len(w.Calls)-1]
	if last.Start != 8.708132 || last.End != 8.708132 || strings.Contains(w.Sentence, "8.708131") {
		t.Errorf("%+v in %q", last, w.Sentence)
	}
}
