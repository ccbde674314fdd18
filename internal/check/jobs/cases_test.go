package jobs_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

const lease = 2 * time.Second

func headerOf(t testing.TB, promises string) history.Header {
	h := history.Header{
		Complete: true, Library: history.Library{Slots: 2, Lease: lease}, Features: fabric.FeatureDelay | fabric.FeatureGroup | fabric.FeatureUnique,
		Offers: []fabric.Op{fabric.OpCreate, fabric.OpClaimNext, fabric.OpComplete, fabric.OpRelease, fabric.OpFail},
	}
	for promise := range strings.FieldsSeq(promises) {
		if key, value, _ := strings.Cut(promise, "="); key == "lock" {
			h.Complete, h.Features, h.Library.Slots, h.Offers = false, 0, 1, h.Offers[1:4]
		} else if err := h.Guarantees.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return h
}

// script reads records parted by semicolons, each "TIME[-END] [CONSUMER] WHAT [key=value]...".
// The job is 1 unless given. "canary" is a job of its own that z runs at once, and
// "settle" lasts until its end.
func script(t *testing.T, text string) (records []history.Record) {
	seconds := func(text string) time.Duration {
		d, err := time.ParseDuration(text + "s")
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	ops := map[string]fabric.Op{"new": fabric.OpCreate, "start": fabric.OpClaimNext, "done": fabric.OpComplete, "fail": fabric.OpFail, "hangup": fabric.OpRelease}
	for n, line := range strings.Split(text, ";") {
		words := strings.Fields(line)
		from, to, _ := strings.Cut(words[0], "-")
		r := history.Record{Start: seconds(from), End: seconds(cmp.Or(to, from)), Task: 1, Outcome: fabric.OK, Agent: 'm'}
		var asked history.Options
		for _, word := range words[1:] {
			key, value, _ := strings.Cut(word, "=")
			number, _ := strconv.ParseUint(value, 10, 64)
			op, isOp := ops[word]
			switch {
			case len(word) == 1:
				r.Agent = history.AgentID(word[0])
			case isOp:
				r.Op = op
			case key == "job":
				r.Task = history.TaskID(number)
			case key == "token":
				r.Token, r.HasToken = number, true
			case key == "delay":
				asked.Delay = seconds(value)
			case key == "by":
				r.By = seconds(value)
			case key == "group":
				asked.Group = value
			case key == "unique":
				asked.Unique = value
			case word == "canary":
				r.Task, r.Agent, r.Op = history.TaskID(100+n), 'z', fabric.OpComplete
				create, start := r, r
				create.Op, start.Op, start.Lease = fabric.OpCreate, fabric.OpClaimNext, lease
				records = append(records, create, start)
			case r.Outcome.UnmarshalText([]byte(word)) == nil:
			default:
				for r.Task, r.Event = 0, history.Restart; r.Event.String() != word; r.Event++ {
					if r.Event > history.Clock {
						t.Fatalf("unknown word %q", word)
					}
				}
				if r.Agent == 'm' {
					r.Agent = 0
				}
			}
		}
		if r.Options = asked.OrNil(); r.Op == fabric.OpClaimNext {
			r.Lease = lease
		}
		for records = append(records, r); r.Event == history.Settle && r.Start < r.End; records = append(records, r) {
			r.Start += time.Second / 4
		}
	}
	slices.SortStableFunc(records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
	return records
}

func judge(header history.Header, records []history.Record) check.Report {
	c := check.New(header)
	for i := range records {
		c.Add(&records[i])
	}
	c.Finish()
	return c.Report()
}

// found names the invariants that were broken, and then the hazards that were seen.
func found(report check.Report) (names []string) {
	for _, invariant := range report.Invariants {
		if invariant.Violations > 0 {
			names = append(names, invariant.Name)
		}
	}
	for _, hazard := range report.Hazards {
		if hazard.Count > 0 {
			names = append(names, hazard.Name)
		}
	}
	return names
}

// checkWitnesses writes each witness to a file's text, and expects its finding of that alone.
func checkWitnesses(t *testing.T, report check.Report) {
	t.Helper()
	for _, w := range report.Witnesses {
		var text bytes.Buffer
		if err := history.WriteLines(&text, w.Header, w.Records); err != nil {
			t.Fatal(err)
		}
		if !slices.Contains(found(judgeText(t, text.Bytes())), w.Invariant+w.Hazard) {
			t.Errorf("alone, this does not show %s%s: %s\n%s", w.Invariant, w.Hazard, w.Sentence, &text)
		}
	}
}

func judgeText(t *testing.T, text []byte) check.Report {
	t.Helper()
	lines, err := history.ReadLines(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	defer lines.Close()
	var records []history.Record
	if err := lines.Replay(func(batch []history.Record, _ time.Duration) error {
		records = append(records, batch...)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return judge(lines.Header, records)
}

// checkResumed expects the same report of a checker that is restored before each of the given records.
func checkResumed(t *testing.T, header history.Header, records []history.Record, every int, want check.Report) {
	t.Helper()
	c := check.New(header)
	for i := range records {
		if i%every == 0 {
			saved, err := c.MarshalBinary()
			if err == nil {
				c, err = check.Restore(saved)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		c.Add(&records[i])
	}
	c.Finish()
	if got := c.Report(); !reflect.DeepEqual(got.Invariants, want.Invariants) || !reflect.DeepEqual(got.Hazards, want.Hazards) || !reflect.DeepEqual(got.Library, want.Library) {
		t.Errorf("resumed: %+v %+v\nwant: %+v %+v", got.Invariants, got.Library.Effects, want.Invariants, want.Library.Effects)
	}
}

func TestCases(t *testing.T) {
	const (
		renews  = "heartbeats=automatic "
		rescues = renews + "recover_within=5 "
		retries = renews + "attempts=2 backoff=1 max_backoff=2 "
		running = "0 new; 0.1 a start; "
		killed  = running + "1 a kill; 1.01 a hangup; 1.1 canary; "
		twice   = "work_done_twice"
		dropped = "job_dropped"
	)
	for _, c := range []struct{ name, promises, script, want string }{
		{"overlap under a renewed lease", renews, running + "3 b start; 3.5 b done; 4 a done", "exclusive"},
		{"overlap within a plain lease", "", running + "1 b start; 1.5 b done; 4 a done", "exclusive"},
		{"overlap past a plain lease", "", running + "3 b start; 3.5 b done; 4 a done", twice},
		{"a plain lease may count from the create", "", "0 new; 1.9 a start; 2.1 b start; 2.2 b done; 2.3 a done", twice},
		{"a job may lapse while it is prefetched", renews, "0 new; 2.5 a start; 2.6 b start; 2.7 b done; 2.8 a done", twice},
		{"overlap with a paused consumer", renews, running + "0.5-4 a pause; 3 b start; 3.5 b done; 4 a done", twice},
		{"another consumer's pause is no excuse", renews, running + "0.5-4 c pause; 3 b start; 3.5 b done; 4 a done", "exclusive"},
		{"a later pause is no excuse", renews, running + "3 b start; 3.2-3.9 a pause; 3.5 b done; 4 a done", "exclusive"},
		{"overlap while the target is starved", renews, running + "1-2 starve; 3 b start; 3.5 b done; 4 a done", twice},
		{"overlap while any consumer's clock is off", renews, running + "1-2 c clock by=-3; 3 b start; 3.5 b done; 4 a done", twice},
		{"a clock is no excuse for a monotonic one", renews + "clock=monotonic", running + "1-2 c clock by=3; 3 b start; 3.5 b done; 4 a done", "exclusive"},
		{"a clock that has been set right is no excuse", renews, "0-1 clock by=2; 6 new; 6.1 a start; 7 b start; 7.5 b done; 8 a done", "exclusive"},
		{"overlap after a slow create", renews, running + "1-2 new job=2; 3 b start; 3.5 b done; 4 a done", twice},
		{"a paused consumer may have fetched it", renews, "0 new; 0.05-1 b pause; 1.5 a start; 5 b start; 5.5 b done; 6 a done", twice},
		{"an overlap within the clock's error", renews + "attempts=3", running + "1-1.02 b start; 1.01 a fail; 2 b done", ""},
		{"a hang-up that was noticed late", renews, running + "1 b start; 1.1 a hangup; 2 b done", ""},

		{"a run after success", renews, running + "0.5 a done; 3 b start; 3.1 b done", "final"},
		{"a run after success, without renewals", "", running + "0.5 a done; 3 b start; 3.1 b done", "final"},
		{"a success just before the lease's end", "", running + "1.5 a done; 3 b start; 3.1 b done", twice},
		{"a kill before the success was recorded", renews, running + "0.5 a done; 2.4 a kill; 3 b start; 3.1 b done", twice},
		{"a kill after that", renews, running + "0.5 a done; 2.6 a kill; 3 b start; 3.1 b done", "final"},
		{"a shorter ack_within", renews + "ack_within=0.5", running + "0.5 a done; 2 a kill; 3 b start; 3.1 b done", "final"},
		{"SIGTERM excuses a second run", renews, running + "0.3-1 a term; 0.5 a done; 3 b start; 3.1 b done", twice},
		{"a restart may undo a success", renews + "duplicates=after_fault", running + "0.5 a done; 5-6 restart; 9 b start; 9.1 b done", twice},
		{"a restart that may not", renews, running + "0.5 a done; 5-6 restart; 9 b start; 9.1 b done", "final"},

		{"recovery in time", rescues, killed + "5 b start; 5.1 b done", twice},
		{"recovery too late", rescues, killed + "5 canary; 7 canary; 8 b start; 8.1 b done", "reclaimable " + twice},
		{"recovery waits for a slot", rescues, killed + "1.2 new job=2; 1.2 new job=3; 1.3 b start job=2; 1.3 b start job=3; 8 b done job=2; 8 b done job=3; 8.1 b start; 8.2 b done", twice},
		{"recovery waits behind a backlog", rescues, killed + "1.2 new job=2; 7.5 b start job=2; 7.6 b done job=2; 8 b start; 8.1 b done", twice},
		{"no recovery", rescues, killed + "2-20 settle", "reclaimable conserved"},
		{"no recovery, and none promised", renews + "recover_within=never", killed + "2-20 settle", dropped},
		{"no recovery yet, with no limit", renews, killed + "2-200 settle", ""},
		{"no recovery, and no consumer left", rescues, running + "1 a kill; 1.01 a hangup; 2-20 settle", ""},
		{"a second death", rescues, killed + "2 b start; 3 b kill; 3.01 b hangup; 3.1 canary; 4-20 settle", twice + " " + dropped},
		{"a second death that it must survive", rescues + "recoveries=2", killed + "2 b start; 3 b kill; 3.01 b hangup; 3.1 canary; 4-20 settle", "reclaimable conserved " + twice},
		{"a kill spends the last attempt", rescues + "attempts=1 attempts_count=grants max_backoff=1", killed + "2-20 settle", dropped},

		{"a job that never runs", "", "0 new; 1 canary; 2-10 settle", "conserved"},
		{"a job that never runs, in a run that never settles", "", "0 new; 1 canary; 10 canary", ""},
		{"a job that runs late", "", "0 new; 1 canary; 2-10 settle; 9 a start; 9.1 a done", ""},
		{"a create with no answer", "", "0-0.1 new unknown; 3 canary; 4-20 settle", ""},
		{"a job that may have run in a gap", "", "0 new; 1-2 gap; 5 canary; 6-20 settle", ""},
		{"a job that a killed consumer may have fetched", "recover_within=never", "0 new; 1 a kill; 2 canary; 3-10 settle", dropped},
		{"SIGTERM excuses no loss", "recover_within=never", "0 new; 1-2 a term; 3 canary; 4-10 settle", "conserved"},
		{"a kill after it was overdue", "recover_within=never", "0 new; 1 canary; 6 canary; 7 a kill; 8 canary; 9-20 settle", "conserved"},
		{"a job behind one that is dropped", "recover_within=never", "0 new group=g; 0.1 a start; 1 a kill; 1.01 a hangup; 2 new job=2 group=g; 3 canary; 4-20 settle", dropped},
		{"a job behind a success that a kill may have erased", "recover_within=never", "0 new group=g; 0.1 a start; 0.2 a done; 1 a kill; 2 new job=2 group=g; 3 canary; 4-20 settle", ""},
		{"SIGTERMs spend no more than one attempt", "recover_within=1 attempts=3 attempts_count=mixed max_backoff=1", "0 new; 1 a term; 2 b term; 3 c term; 4 canary; 5-20 settle", "conserved"},
		{"two deaths, with no limit on recovery", renews, killed + "3 c kill; 4-20 settle", dropped},
		{"a failure may have been lost in a gap", retries, "0 new; 1-2 gap; 5 a start; 5.1 a fail; 6 canary; 7-30 settle", ""},
		{"a job that is created twice", "", "0 new group=g; 0.1 new group=h; 0.2 a start; 0.3 a done; 0.4 new job=2 group=g; 0.5 a start job=2; 0.6 a done job=2", ""},
		{"a kill and a failure spend two attempts", retries + "attempts_count=mixed recover_within=5 recoveries=0", killed + "2 b start; 2.1 b fail; 3 canary; 4-30 settle", twice},
		{"a job that nobody created", "", "0.1 a start; 0.2 a done", "conserved"},

		{"a delayed job on time", "", "0 new delay=1; 1 a start; 1.1 a done", ""},
		{"a delayed job early", "", "0 new delay=1; 0.9 a start; 1.1 a done", "punctual"},
		{"a retry early", retries, running + "0.5 a fail; 1 b start; 1.1 b done", "punctual"},
		{"all attempts", retries, running + "0.5 a fail; 1.5 b start; 1.6 b fail; 2 canary; 3-20 settle", ""},
		{"an attempt too many", retries, running + "0.5 a fail; 1.5 b start; 1.6 b fail; 3 a start; 3.1 a fail", "bounded"},
		{"a failure that a kill may have erased", retries, running + "0.5 a fail; 0.6 a kill; 1.5 b start; 1.6 b fail; 3 b start; 3.1 b fail", twice},
		{"an attempt too few", retries, running + "0.5 a fail; 1 canary; 2-20 settle", "bounded"},
		{"a group in order", renews, "0 new group=g; 0.05 new job=2 group=g; 0.1 a start; 0.5 a done; 0.6 b start job=2; 0.7 b done job=2", ""},
		{"a group side by side", renews, "0 new group=g; 0.05 new job=2 group=g; 0.1 a start; 0.3 b start job=2; 0.5 a done; 0.7 b done job=2", "ordered"},
		{"a value taken twice", renews, "0 new unique=u; 0.1 a start; 0.2 new job=2 unique=u; 0.5 a done", "unique"},
		{"a refusal before the success was recorded", renews, "0 new unique=u; 0.1 a start; 0.2 a done; 2 new job=2 unique=u refused", ""},
		{"a refusal after that", renews, "0 new unique=u; 0.1 a start; 0.2 a done; 2.5 new job=2 unique=u refused", "unique"},
		{"a refusal after a kill", renews, "0 new unique=u; 0.1 a start; 0.2 a done; 1 a kill; 9 new job=2 unique=u refused", ""},

		{"turns at a lock", "lock " + renews, "0 a start token=1; 1 a done; 1.1 b start token=2; 5 b done", ""},
		{"two holders", "lock " + renews, "0 a start; 3 b start; 3.5 b done; 4 a done", "exclusive"},
		{"two holders past a plain lease", "lock", "0 a start; 3 b start; 3.5 b done; 4 a done", twice},
		{"a paused holder", "lock " + renews, "0 a start; 1-4 a pause; 3 b start; 3.5 b done; 4 a done", twice},
		{"two holders long after a pause", "lock " + renews, "0 a start; 1-2 a pause; 2 a done; 9 a start; 10 b start; 11 b done; 12 a done", "exclusive"},
		{"two holders beside a paused third", "lock " + renews, "0 a start; 0-1 c pause; 1.5 c start; 2 b start; 3 b done; 3.5 c done; 4 a done", "exclusive " + twice},
		{"a token that falls", "lock " + renews, "0 a start token=2; 1 a done; 1.1 b start token=2; 2 b done", "monotonic"},
		{"an old token from a paused consumer", "lock " + renews, "0-3 b pause; 0 a start token=2; 1 a done; 3.1 b start token=1; 3.2 b done", ""},
		{"a lock that stays with the dead", "lock " + rescues, "0 b start; 0.1 b done; 0.2 a start; 1 a kill; 1.01 a hangup; 2-9 settle", "reclaimable"},
	} {
		t.Run(c.name, func(t *testing.T) {
			header, records := headerOf(t, c.promises), script(t, c.script)
			report := judge(header, records)
			if got := strings.Join(found(report), " "); got != c.want {
				t.Errorf("found %q, want %q\n%+v", got, c.want, report.Witnesses)
			}
			checkWitnesses(t, report)
			checkResumed(t, header, records, 3, report)
		})
	}
}

func TestAForgottenJobIsStillFinal(t *testing.T) {
	text := "0 new; 0.1 a start; 0.2 a done"
	for n := range 1100 {
		text += fmt.Sprintf("; %g canary", 1+float64(n)/100)
	}
	report := judge(headerOf(t, ""), script(t, text+"; 20 b start; 20.1 b done"))
	if got := found(report); !slices.Equal(got, []string{"final"}) {
		t.Errorf("found %v", got)
	}
	checkWitnesses(t, report)
}

func TestEffectsGoByTheirCause(t *testing.T) {
	report := judge(headerOf(t, "heartbeats=automatic recover_within=never"), script(t,
		"0 new; 0 new job=2; 0.1 a start; 0.1 b start job=2; 1 a kill; 1.01 a hangup; 1.5-2 b pause; 2-4 b pause; 3.5 c start job=2; 3.6 c done job=2; 4 b done job=2; 7 canary; 8-20 settle"))
	if got := fmt.Sprint(report.Library.Effects); got != "[{kill 1 1 1 0} {pause 1 0 0 1}]" {
		t.Error(got)
	}
}

func TestAStoredHistoryStillFails(t *testing.T) {
	stored, err := os.ReadFile("testdata/reclaimable.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	retyped := strings.NewReplacer(`"slots":4`, `"Slots":"4.0"`, "\n", "\r\n").Replace(string(stored))
	for _, text := range []string{string(stored), retyped} {
		if got := found(judgeText(t, []byte(text))); !slices.Equal(got, []string{"reclaimable"}) {
			t.Errorf("found %v in\n%s", got, text)
		}
	}
}

func TestALockThatIsNeverTakenAgainIsUnfinished(t *testing.T) {
	for end, stuck := range map[string]int{"5 b term": 0, "20 b term": 1} {
		c := check.New(headerOf(t, "lock"))
		for _, r := range script(t, "0 a start; 1 a kill; 1.01 a hangup; "+end) {
			c.Add(&r)
		}
		if got := c.Unfinished(); len(got) != stuck {
			t.Errorf("with %s: %+v", end, got)
		}
	}
}
