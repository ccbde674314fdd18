package check_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
)

const (
	// delayed is due between 3 and 3.1.
	delayed = "0-0.1 m create delay=3; "
	// failed is given back between 2 and 2.1.
	failed = held + "2-2.1 a fail; "
	// grouped has task 1 before task 2, and valued gives task 1 the value u.
	grouped = "0-0.1 m create group=g; 0.2-0.3 m create task=2 group=g; "
	valued  = "0-0.1 m create unique=u; "
	three   = "new; 0 m create task=2; 0 m create task=3; "
	urgent  = "new; 0 m create task=2 priority=1; "
)

// queueCases are about what real queues add to a lease.
var queueCases = []historyCase{
	{"granted before its delay", "", delayed + "2.8-2.9 a claim_next", "punctual"},
	{"granted as it comes due", "", delayed + "2.9-3 a claim_next", ""},
	{"early within tolerance", "tolerance=0.2", delayed + "2.8 a claim", ""},
	{"early past tolerance", "tolerance=0.1", delayed + "2.8 a claim", "punctual"},
	{"a lost create still has its delay", "complete", "0 m create unknown delay=3; 1 a claim", "punctual"},
	{"admitting does not end a delay", "admission=true", delayed + "1 m admit; 2 a claim", "punctual"},
	{"a delayed task reads open and is not free", "", delayed + "1 a get open; 2 a claim refused; polls 1-7", ""},
	{"a due task is never offered", "", delayed + "polls 1-9", "reclaimable"},
	{"refused just after it came due", "offer_within=1", delayed + "4.1 a claim refused", ""},
	{"refused long after it came due", "offer_within=1", delayed + "4.2 a claim refused", "reclaimable"},
	{"granted within its backoff", "backoff=3", failed + "4.9 b claim", "punctual"},
	{"granted after its backoff", "backoff=3", failed + "5 b claim", ""},
	{"a release has no backoff", "backoff=3", failed + "5 b claim; 5.5 b release; 5.6 c claim", ""},
	{"a lost fail may not have landed", "backoff=9", held + "2 a fail unknown; 3.5 b claim", ""},
	{"but if it freed the task, it did", "backoff=9", held + "2 a fail unknown; 2.5 b claim", "punctual"},
	{"a backoff may be of any length", "backoff=3", failed + "polls 3-60", ""},
	{"unless it has a limit", "backoff=3 max_backoff=4", failed + "polls 3-12", "reclaimable"},
	{"a zombie fails", "", held + "4 b claim; 5 a fail", "fenced"},
	{"a holder's fail is refused", "", held + "2 a fail refused", "honoured"},

	{"the last attempt", "attempts=2", failed + "3 b claim; 4 b fail; 5 c get dead; 6 c claim refused; polls 5-20", ""},
	{"an attempt too many", "attempts=2", failed + "3 b claim; 4 b fail; 5 c claim_next", "bounded"},
	{"dead too soon", "attempts=2", failed + "3 b get dead", "bounded"},
	{"dropped too soon", "attempts=2", failed + "3 b get missing", "bounded"},
	{"never retried", "attempts=2 max_backoff=1", failed + "polls 3-12", "bounded"},
	{"dead with no limit", "", failed + "3 b get dead", "bounded"},
	{"a dead task may read open or missing", "attempts=1", failed + "3 b get open; 4 b get missing", ""},
	{"but not claimed", "attempts=1", failed + "3 b get claimed", "truthful"},
	{"a dead task may be invalidated", "attempts=1", failed + "3 b invalidate; 4 b get invalidated", ""},
	{"but not completed", "attempts=1", failed + "2.5 a complete", "final"},
	{"a lapse is no failure", "attempts=1", held + "4 b claim; 4.5 b release; 5 c claim", ""},
	{"so it cannot kill", "attempts=1", held + "4 b get dead", "bounded"},
	{"grants count lapses", "attempts=2 attempts_count=grants", held + "4 b claim; 7 c claim", "bounded"},
	{"and releases", "attempts=1 attempts_count=grants", held + "2 a release; 2.5 b claim", "bounded"},
	{"dead once the last lease lapses", "attempts=1 attempts_count=grants", held + "3 b get dead; polls 4-20", ""},
	{"which a lagging read may show later", "attempts=1 attempts_count=grants reads=stale", held + "4 b invalidate; 5 b get dead", ""},
	{"dead while it is live", "attempts=1 attempts_count=grants", held + "2.9 b get dead", "bounded"},
	{"mixed may count a lapse", "attempts=1 attempts_count=mixed", held + "4 b get dead", ""},
	{"or not", "attempts=1 attempts_count=mixed", held + "4 b claim", ""},
	{"but not both", "attempts=1 attempts_count=mixed", held + "4 b claim refused; 5 b claim", "bounded"},
	{"mixed counts every fail", "attempts=1 attempts_count=mixed", failed + "4 b claim", "bounded"},
	{"and a lapse before a zombie's fail", "attempts=2 attempts_count=mixed stale_holder=accepted", held + "4 a heartbeat; 5 a fail; 6 b get dead", "stale_accepted"},
	{"a lost fail may spend an attempt", "attempts=1", held + "2 a fail unknown; 3 b get dead", ""},
	{"but only one", "attempts=2", held + "2 a fail unknown; 3 b get dead", "bounded"},
	{"a lost claim may spend one", "attempts=1 attempts_count=grants", "new; 1 a claim_next unknown; 9 b get dead", ""},
	{"but not two", "attempts=2 attempts_count=grants", "new; 1 a claim_next unknown; 9 b get dead", "bounded"},
	{"a gap may spend them all", "attempts=5", "new; 1-2 gap; 3 b get dead", ""},

	{"a full batch", "", three + "1-1.1 a claim_next max=2; 1-1.1 a claim_next max=2 task=2", ""},
	{"a task too many", "", three + "1-1.1 a claim_next max=2; 1-1.1 a claim_next max=2 task=2; 1-1.1 a claim_next max=2 task=3", "bounded"},
	{"two agents' batches at once", "", three + "1-1.1 a claim_next max=2; 1-1.1 a claim_next max=2 task=2; 1-1.1 b claim_next max=2 task=3", ""},
	{"one task twice in a batch", "", "new; 1-1.1 a claim_next max=2; 1-1.1 a claim_next max=2", "exclusive"},
	{"a lost batch may hold as many as it asked for", "", three + "1 a claim_next unknown max=3; polls 2-9", ""},
	{"and no more", "", three + "1 a claim_next unknown max=2; polls 2-9", "reclaimable"},

	{"a wait is no part of the lease", "", "0-5 a claim_next wait=5; 4-4.1 m create; 5.5 b claim", "exclusive"},
	{"which counts from the create", "", "0-5 a claim_next wait=5; 4-4.1 m create; 6 b claim", ""},
	{"or the release", "", held + "1.2-2.6 b claim_next wait=5; 2.5-2.6 a release; 4.4 c claim", "exclusive"},
	{"or the lapse", "", held + "1.2-3.2 b claim_next wait=5; 4.9 c claim", "exclusive"},
	{"a claim that was only slow may count from its start", "", "0-5 a claim_next; 4-4.1 m create; 5.5 b claim", ""},

	{"in order", "complete", grouped + "1 a claim; 2 a complete; 3 b claim task=2", ""},
	{"out of order", "complete", grouped + "1 b claim_next task=2", "ordered"},
	{"beside a held member", "complete", grouped + "1 a claim; 2 b claim task=2", "ordered"},
	{"past one that backs off", "complete backoff=5", grouped + "1 a claim; 2 a fail; 3 b claim task=2", "ordered"},
	{"past a dead one", "complete attempts=1", grouped + "1 a claim; 2 a fail; 3 b claim task=2", ""},
	{"while the first is being completed", "complete", grouped + "1 a claim; 2-2.5 a complete; 2.1 b claim task=2", ""},
	{"creates that overlap have no order", "complete", "0-0.2 m create group=g; 0.2-0.3 n create task=2 group=g; 1 b claim task=2", ""},
	{"groups do not meet", "complete", "0-0.1 m create group=g; 0.2 m create task=2 group=h; 1 b claim task=2", ""},
	{"a lost complete may have landed", "complete", grouped + "1 a claim; 1.5 a complete unknown; 2 b claim task=2", ""},
	{"until the task shows that it had not", "complete", grouped + "1 a claim; 1.5 a complete unknown; 2 b claim task=2; 2.5 a heartbeat", "ordered"},
	{"a task behind its group is not free", "complete", grouped + "1 a claim lease=20; 2 b claim refused task=2; polls 2-15", ""},
	{"until the first is finished", "complete", grouped + "1 a claim; 2 a complete; 3 b claim refused task=2", "reclaimable"},
	{"a withheld group is one fault", "complete", grouped + "polls 1-9", "reclaimable"},
	{"a member may be off the record", "", grouped + "polls 1-9", ""},
	{"or in a gap", "complete", "0-1 gap; 2 m create group=g; polls 3-12", ""},
	{"until a later one has gone ahead", "", grouped + "1 a claim; 2 a complete; 3 b claim refused task=2", "reclaimable"},
	{"a member that was read before its create", "", "0 a get missing; 1 m create group=g; 2 m create task=2 group=g; 3 a claim; 3.1 b claim refused task=2", ""},
	{"a group that was given in a gap", "complete", "0 a get missing task=2; 0.5 m create group=g; 1-2 gap; 3 a get open task=2; 4 b claim refused task=2", ""},
	{"known members keep their order even so", "", grouped + "1 b claim task=2", "ordered"},

	{"a duplicate is refused", "complete", valued + "1 n create refused task=2 unique=u", ""},
	{"a duplicate is accepted", "complete", valued + "1 n create task=2 unique=u", "unique"},
	{"both racers create it", "complete", "0-0.2 m create unique=u; 0.1-0.3 n create task=2 unique=u", "unique"},
	{"the loser is answered first", "complete", "0-0.2 n create refused task=2 unique=u; 0.1-0.3 m create unique=u", ""},
	{"a held task keeps its value", "complete", valued + "1 a claim; 2 n create task=2 unique=u", "unique"},
	{"a finished one does not", "complete", valued + "1 a claim; 2 a complete; 3 n create task=2 unique=u", ""},
	{"nor a dead one", "complete attempts=1", valued + "1 a claim; 2 a fail; 3 n create task=2 unique=u", ""},
	{"unless a lapse killed it, and no sweep has come", "complete attempts=1 attempts_count=grants", valued + "1 a claim; 4 b get dead; 5 n create refused task=2 unique=u", ""},
	{"refused after the finish", "complete", valued + "1 a claim; 2 a complete; 3 n create refused task=2 unique=u", "unique"},
	{"refused during the finish", "complete", valued + "1 a claim; 2-3 a complete; 3 n create refused task=2 unique=u", ""},
	{"refused a new value", "complete", valued + "1 n create refused task=2 unique=v", "unique"},
	{"a lost create may have it", "complete", "0 m create unknown unique=u; 1 n create refused task=2 unique=u", ""},
	{"so may a task off the record", "", "1 n create refused unique=u", ""},
	{"until another has had it", "", valued + "1 a claim; 2 a complete; 3 n create refused task=2 unique=u", "unique"},
	{"a task that was read before its create may have it", "", valued + "0.5 a get missing task=2; 1 a invalidate; 2 m create task=2 unique=u; 3 n create refused task=3 unique=u", ""},

	{"overtaken", "", urgent + "1 a claim_next", "overtaken"},
	{"the greater goes first", "", urgent + "1 a claim_next task=2; 1.5 b claim_next", ""},
	{"a rival may be taking it", "", urgent + "0.9-1.2 b claim_next task=2; 1 a claim_next", ""},
	{"a claim by id overtakes nothing", "", urgent + "1 a claim", ""},
	{"an urgent task that is not due", "", "new; 0 m create task=2 priority=1 delay=5; 1 a claim_next", ""},

	{"a copy of a held task", "duplicates=allowed", held + "2 b claim_next", "delivered_twice"},
	{"a copy of a completed task", "duplicates=allowed", held + "2 a complete; 3 b claim_next", "delivered_twice"},
	{"no copy comes before the first delivery", "duplicates=allowed", delayed + "1 a claim_next", "punctual"},
	{"a fault undoes a complete", "duplicates=after_fault", held + "2 a complete; 2.5-3 fault; 4 b claim_next", "delivered_twice"},
	{"so the task may read open", "duplicates=after_fault", held + "2 a complete; 2.5-3 fault; 4 b get open", ""},
	{"or its lease be back", "duplicates=after_fault", held + "2 a complete; 2.2-2.4 fault; 2.5 a complete", "stale_accepted"},
	{"a slow read sees it before the copy", "duplicates=allowed", held + "2 a complete; 3-5 c get completed; 3.5 b claim_next; 4 b release", "delivered_twice"},
	{"but not a later complete", "duplicates=after_fault", held + "1.2-1.5 fault; 2 a complete; 4 b claim_next", "final"},
	{"nor a lease", "duplicates=after_fault", held + "1.2-1.5 fault; 2 b claim_next", "exclusive"},
}

func TestWhatPutsAQueuesRulesToTheTest(t *testing.T) {
	for _, c := range []struct {
		rule, promises, script string
		checked                uint64
	}{
		{"punctual", "", delayed + "4 a claim_next", 0},
		{"punctual", "", delayed + "1 p claim_next empty; 4 a claim_next", 1},
		{"punctual", "", delayed + "3 p claim_next empty; 4 a claim_next", 0},
		{"punctual", "", delayed + "1 a claim refused", 1},
		{"punctual", "backoff=3", failed + "3 p claim_next empty", 1},
		{"bounded", "attempts=2", failed, 0},
		{"bounded", "attempts=2", failed + "3 b claim", 1},
		{"bounded", "attempts=1", failed + "3 b claim refused", 1},
		{"bounded", "", "new; 1-1.1 a claim_next max=2", 0},
		{"bounded", "", "new; 1-1.1 a claim_next max=1; 3 p claim_next empty max=2", 0},
		{"bounded", "", "0.2-0.3 m create task=2; 0.9-1.05 m create; 1-1.1 a claim_next max=1; 2-2.1 b claim task=2; 2.2-2.3 b complete task=2; 3 p claim_next empty max=2", 1},
		{"bounded", "", three + "1-1.1 a claim_next max=2; 1-1.1 a claim_next max=2 task=2", 1},
		{"ordered", "complete", grouped + "1 a claim; 2 a complete; 3 b claim task=2", 0},
		{"ordered", "complete", grouped + "1 a claim; 1.5 p claim_next empty; 2 a complete", 1},
		{"unique", "complete", valued, 0},
		{"unique", "complete", valued + "1 n create refused task=2 unique=u", 1},
		{"unique", "complete", "0 m create unknown unique=u; 1 n create refused task=2 unique=u", 0},
	} {
		all := judge(script(t, c.promises, strings.TrimSuffix(c.script, "; "))).Invariants
		if got := all[slices.IndexFunc(all, func(i check.Invariant) bool { return i.Name == c.rule })]; got.Checked != c.checked || got.NotApplicable != "" {
			t.Errorf("%s: got %+v, want %d checked", c.script, got, c.checked)
		}
	}
}

func TestAViolationNamesTheWeakerGuaranteeThatExplainsIt(t *testing.T) {
	for _, c := range []struct{ promises, script, want string }{
		{"", held + "5 a complete", "late_holder: accepted"},
		{"", held + "4 b claim; 4.5 a heartbeat", "holders: shared"},
		{"", held + "4 b claim; 5 b complete; 6 a complete", "stale_holder: accepted"},
		{"renewal=extend", held + "1.5 a heartbeat lease=0.5; 2.2 b claim", "renewal: reset"},
		{"", "new; 1 a claim token=4; 4 b claim token=3", "tokens: opaque"},
		{"", held + "2 b get open", "reads: stale"},
		{"", held + "1.5-2 restart; 2.5 b claim", "on_restart: drops"},
		{"", held + "1.5 a disconnect; 2 b claim", "on_disconnect: drops"},
		{"", held + "2.99 b claim", "tolerance: 20ms"},
		{"", held + "3.5 b claim refused", "expiry_slack: 500ms"},
		{"", failed + "3 b claim; 4 b fail; 5 c get dead", "attempts: 2"},
		{"", held + "4 b get dead", "attempts: 1, attempts_count: grants"},
		{"attempts=1", held + "4 b get dead", "attempts_count: mixed"},
		{"", held + "2 a complete; 2.5-3 fault; 4 b claim_next", "duplicates: after_fault"},
		// Nothing short of switching the rule off explains these.
		{"", held + "2 b claim", ""},
		{"", held + "2 a complete; 5 b claim_next", ""},
		{"", delayed + "1 a claim", ""},
		// The witness alone would fit attempts: 1, but the calls before it do not.
		{"attempts=1", held + "4 b claim; 7 c claim; 7.5 d get dead", ""},
	} {
		witnesses := judge(script(t, c.promises, c.script)).Witnesses
		if len(witnesses) != 1 || witnesses[0].ExplainedBy != c.want {
			t.Errorf("%s: want %q in %+v", c.script, c.want, witnesses)
		}
	}
}

func TestALateCallUndoesWhatWasInferredOfAQueue(t *testing.T) {
	for _, c := range []struct{ promises, before, late, after string }{
		{"complete request_lifetime=0.1", "1 m create unknown task=2 group=g; 2 a claim refused task=2; 3 p claim_next empty", "0 m create group=g", "4 a get open task=2"},
		{"duplicates=allowed", held + "2 a complete; 3.5 p claim_next empty", "3 b claim", "4 b complete"},
	} {
		header, records := script(t, c.promises, c.before)
		_, late := script(t, "", c.late)
		_, after := script(t, "", c.after)
		if got := findings(judge(header, slices.Concat(records, late, after))); got != "" {
			t.Errorf("%s, late: found %q", c.late, got)
		}
	}
}

func TestPickupCountsFromWhenATaskWasDue(t *testing.T) {
	header, records := script(t, "", delayed+"3.5 a claim_next; 4 a release; 5 b claim_next; 0 m create task=2 group=g; 1 c claim_next task=2")
	c := check.New(header)
	var pickups []time.Duration
	c.OnWait(func(kind check.Wait, _, waited time.Duration) {
		if kind == check.Pickup {
			pickups = append(pickups, waited)
		}
	})
	feed(c, records)
	if c.Finish(); !slices.Equal(pickups, []time.Duration{400 * time.Millisecond}) {
		t.Errorf("pickups are %v", pickups)
	}
}
