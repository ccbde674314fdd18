package check_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

func feed(c *check.Checker, records []history.Record) {
	for i := range records {
		c.Add(&records[i])
	}
}

func TestLateCallVoidsWhatItCouldExplain(t *testing.T) {
	const timely = held + "2.5 b claim; 0 m create task=2; 1 c claim task=2; 1.2 d claim task=2; 0 m create task=3; 3 e claim refused task=3; 9 m create task=4"
	for _, c := range []struct {
		late, want    string
		voided, tasks uint64
	}{
		{"2 a release", "exclusive reclaimable", 1, 2},
		{"2.6 a release", "exclusive exclusive reclaimable", 0, 3},
		{"2 a release failed", "exclusive exclusive reclaimable", 0, 3},
		{"2 f claim_next unknown", "exclusive exclusive", 1, 2},
		{"2-2.2 gap", "exclusive", 2, 1},
	} {
		header, records := script(t, "", timely)
		_, late := script(t, "", c.late)
		report := judge(header, append(records, late...))
		if got := findings(report); got != c.want || report.Voided != c.voided || report.ViolatingTasks != c.tasks || len(report.Witnesses) != len(broken(report)) {
			t.Errorf("after %q: %q on %d tasks, %d voided, %d witnesses", c.late, got, report.ViolatingTasks, report.Voided, len(report.Witnesses))
		}
	}
}

func TestALaggingReadMayShowWhatALateCallDid(t *testing.T) {
	header, records := script(t, "reads=stale", "new; 0.2-0.6 b invalidate; 0.8 b claim refused; 0.9 a get claimed")
	_, late := script(t, "", "0.4-0.6 a claim")
	if got := findings(judge(header, slices.Insert(records, 3, late...))); got != "" {
		t.Errorf("found %q", got)
	}
}

func TestLiveView(t *testing.T) {
	header, records := script(t, "request_lifetime=1", held+"5 b claim_next; 0 m create task=2; 0 m create task=3; 1 c claim task=3; 2 c complete task=3;"+
		"0 m create unknown task=4; 0 m create task=5; 1 d claim task=5; 2 d complete unknown task=5; 5.5 e claim refused task=2")
	records[0].TargetTask = "first"
	c := check.New(header)
	var reclaims [][2]time.Duration
	c.OnWait(func(kind check.Wait, at, waited time.Duration) {
		if kind == check.Reclaim {
			reclaims = append(reclaims, [2]time.Duration{at, waited})
		}
	})
	feed(c, records[:len(records)-1])
	c.Advance(5500 * time.Millisecond)
	if got, want := c.Stats(), (check.Stats{Backlog: 1, Held: 1}); got != want {
		t.Errorf("stats are %+v, want %+v", got, want)
	}
	if got, want := c.Unfinished(), []check.Task{{ID: 1, TargetTask: "first"}, {ID: 2}, {ID: 5, Doubtful: true}}; !slices.Equal(got, want) {
		t.Errorf("unfinished are %+v, want %+v", got, want)
	}
	if want := [][2]time.Duration{{5 * time.Second, 1900 * time.Millisecond}}; !slices.Equal(reclaims, want) {
		t.Errorf("reclaims are %v, want %v", reclaims, want)
	}
	feed(c, records[len(records)-1:])
	if c.Advance(6 * time.Second); c.Stats().Violations != 1 {
		t.Error("the watermark did not bring the refusal to judgement")
	}
}

func TestAWitnessShowsNoGapForCallsYetToCome(t *testing.T) {
	// Two calls are still in flight when the others have proved the violation.
	header, records := script(t, "", held+"1.5-1.6 b claim; 1.55-9 c claim refused; 1.7-9 a heartbeat; 1.8-1.9 d claim")
	witnesses := judge(header, records).Witnesses
	w := witnesses[len(witnesses)-1]
	if shown, filed := w.Calls[len(w.Calls)-1], w.Records[len(w.Records)-1]; shown.Op == "gap" || filed.Event != history.Gap {
		t.Errorf("the witness ends in %+v, and its file in %+v", shown, filed)
	}
}

func TestWitnessLeadsToTheTargetsLogs(t *testing.T) {
	header, records := script(t, "", held+"2.5-2.6 b claim")
	header.Origin = time.Date(2030, 1, 2, 3, 4, 0, 0, time.FixedZone("east", 3600))
	names := &history.Names{}
	c := check.New(header)
	for _, r := range records {
		*names = history.Names{Agent: string(rune(r.Agent)), Task: "invoice"}
		r.Names, r.TargetTask, r.Request, r.Replica = names, "T-9", 7, "node2"
		c.Add(&r)
	}
	c.Finish()
	w := c.Report().Witnesses[0]
	want := check.WitnessCall{
		Agent: "a", Op: "claim", Outcome: "ok", Start: 1, End: 1.1, Lease: 2,
		SentAt: time.Date(2030, 1, 2, 2, 4, 1, 0, time.UTC), Request: "a-7", Replica: "node2",
	}
	if w.Task != "invoice" || w.TargetTask != "T-9" || len(w.Calls) != 2 || w.Calls[0] != want {
		t.Errorf("witness is %+v", w)
	}
	if want := "b was granted invoice between 2.5 s and 2.6 s, but the lease of a could not end before 3 s."; w.Sentence != want {
		t.Errorf("sentence is %q", w.Sentence)
	}
}

func TestOldTasksAreStillAudited(t *testing.T) {
	c := check.New(history.Header{Complete: true})
	load := newLoad(100)
	load.run(30_000, c.Add)
	for _, r := range []history.Record{
		{Task: load.id(1), Op: fabric.OpClaim, Outcome: fabric.Refused},
		{Task: load.id(2), Op: fabric.OpClaim, Outcome: fabric.OK, Lease: time.Second},
		{Task: load.id(3), Op: fabric.OpGet, Outcome: fabric.OK, Status: fabric.StatusInvalidated},
		{Task: load.id(4), Op: fabric.OpHeartbeat, Outcome: fabric.OK, Lease: time.Second},
	} {
		r.Agent, r.Start, r.End = 1, load.now, load.now
		c.Add(&r)
	}
	c.Finish()
	report := c.Report()
	if got := findings(report); got != "fenced final truthful" || report.Tasks != load.created {
		t.Fatalf("found %q in %d tasks", got, report.Tasks)
	}
	for _, w := range report.Witnesses {
		if got := findings(judgeAsFile(t, w.Header, w.Records)); got != w.Invariant {
			t.Errorf("the witness of %s gives %q", w.Invariant, got)
		}
	}
}

func TestWitnessOfALongLease(t *testing.T) {
	for last, want := range map[string]string{"300 b claim token=9": "exclusive", "400 b claim token=2": "monotonic", "300 a release refused token=5": "honoured"} {
		header, records := script(t, "", "new; 1 a claim token=5; 2 a heartbeat token=5;"+last)
		for beat := records[2]; beat.Start < 299*time.Second; {
			beat.Start, beat.End = beat.Start+time.Second, beat.End+time.Second
			records = slices.Insert(records, len(records)-1, beat)
		}
		w := judge(header, records).Witnesses[0]
		if got := findings(judgeAsFile(t, w.Header, w.Records)); got != want || w.Invariant != want {
			t.Errorf("the witness of %s gives %q, want %s", w.Invariant, got, want)
		}
	}
}

// fixtureHistory is the history that the fixtures were taken halfway through.
func fixtureHistory(t *testing.T) (_ history.Header, before, after []history.Record) {
	header, records := script(t, "complete request_lifetime=1", held+"2.5 b claim; 0 m create task=2; 2.6 c claim task=2 token=3; 2.8-3.5 c heartbeat task=2 token=3;"+
		"0 m create task=3; 0.2-0.4 fault; 0.5 f claim_next unknown; 2.9 d release unknown; 3 d get missing task=9; 4.7 e claim task=2 token=2; polls 1-15")
	half := slices.IndexFunc(records, func(r history.Record) bool { return r.Start > 3*time.Second })
	return header, records[:half], records[half:]
}

func TestEveryVersionOfTheCheckpointGoesOn(t *testing.T) {
	header, before, after := fixtureHistory(t)
	want := judge(header, slices.Concat(before, after))
	for _, fixture := range []string{"testdata/checkpoint-1.bin", "testdata/checkpoint-2.bin", "testdata/checkpoint-3.bin"} {
		data, err := os.ReadFile(fixture)
		must(t, err)
		c, err := check.Restore(data)
		must(t, err)
		feed(c, after)
		c.Finish()
		if got := c.Report(); !reflect.DeepEqual(got, want) || len(broken(want)) < 3 {
			t.Errorf("%s: got %+v\nwant %+v", fixture, got, want)
		}
	}
}

func TestABadCheckpointIsRefused(t *testing.T) {
	data, err := os.ReadFile("testdata/checkpoint-1.bin")
	must(t, err)
	flipped, newer := slices.Clone(data), []byte(strings.Replace(string(data), "checker 1", "checker 9", 1))
	flipped[len(data)/2] ^= 1
	for want, bad := range map[string][]byte{"not a checkpoint": nil, "damaged": flipped, "is damaged": data[:len(data)-9], "another version": newer} {
		if _, err := check.Restore(bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestATaskIsNoBacklogUntilItIsDue(t *testing.T) {
	header, records := script(t, "backoff=5 max_backoff=6", failed+"0 m create task=2 delay=4")
	c := check.New(header)
	feed(c, records)
	for _, at := range []struct{ seconds, backlog int }{{3, 0}, {5, 1}, {9, 2}} {
		if c.Advance(time.Duration(at.seconds) * time.Second); c.Stats().Backlog != at.backlog {
			t.Errorf("at %d s: %+v, want a backlog of %d", at.seconds, c.Stats(), at.backlog)
		}
	}
}

func TestTasksThatMayBeGoneAreNotFollowedForHours(t *testing.T) {
	for every, want := range map[time.Duration]int{time.Second: 1024, 200 * time.Millisecond: 3010, time.Millisecond: 8192} {
		header, life := script(t, "complete request_lifetime=0.001", "0 m create; 0.0001 a claim; 0.0002 a complete unknown")
		c := check.New(header)
		for task := range history.TaskID(10_000) {
			for _, r := range life {
				r.Task, r.Start, r.End = task+1, r.Start+time.Duration(task)*every, r.End+time.Duration(task)*every
				c.Add(&r)
			}
		}
		if c.Finish(); c.Followed() != want || findings(c.Report()) != "" {
			t.Errorf("with one every %s, %d are followed, want %d; found %q", every, c.Followed(), want, findings(c.Report()))
		}
	}
}
