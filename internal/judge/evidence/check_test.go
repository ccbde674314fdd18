package evidence

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

func finishedRun(t *testing.T, load traffic, o Options, doubts ...string) (string, *result.Result) {
	t.Helper()
	dir, l := create(t, o)
	play(t, l, ticksOf(load.records()))
	return dir, finish(t, dir, l, doubts...)
}

func wantDoubt(t *testing.T, path, doubt string) *result.Result {
	t.Helper()
	r, err := Check(path)
	if ok(t, err); r.Verdict != result.Inconclusive || !strings.Contains(r.Reasons[0], doubt) {
		t.Fatalf("%v: %v, want %q", r.Verdict, r.Reasons, doubt)
	}
	return r
}

func wantBadInput(t *testing.T, path, cause string) {
	t.Helper()
	_, err := Check(path)
	if _, bad := errors.AsType[store.BadInput](err); !bad || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want %q", err, cause)
	}
}

func TestCheckGivesTheRunsResult(t *testing.T) {
	for verdict, c := range map[result.Verdict]struct {
		flawEvery int
		doubts    []string
	}{result.Pass: {}, result.Fail: {flawEvery: 100}, result.Inconclusive: {doubts: []string{"too little load"}}} {
		dir, want := finishedRun(t, traffic{rate: 500, calls: 2000, flawEvery: c.flawEvery}, Options{}, c.doubts...)
		if wantCheck(t, dir, want); want.Verdict != verdict {
			t.Errorf("%v: %v, want %v", want.Verdict, want.Reasons, verdict)
		}
	}
}

func TestCheckDoesNotTakeTheResultsWord(t *testing.T) {
	dir, r := finishedRun(t, traffic{rate: 500, calls: 500, flawEvery: 50}, Options{})
	r.Invariants, r.Verdict = nil, result.Pass
	ok(t, atomicfile.Stream(filepath.Join(dir, result.FileName), r.Write))
	if again, err := Check(dir); err != nil || again.Verdict != result.Fail {
		t.Errorf("%+v, %v", again, err)
	}
	other, _ := finishedRun(t, traffic{rate: 500, calls: 500}, Options{})
	ok(t, os.Rename(filepath.Join(dir, result.FileName), filepath.Join(other, result.FileName)))
	wantDoubt(t, other, "another history")
	ok(t, os.Remove(filepath.Join(other, result.FileName)))
	wantDoubt(t, other, "never put to the test")
}

// The release that explains the second claim starts after it, and is lost.
func TestAnUnfinishedRunNeitherPassesNorRaisesAFalseAlarm(t *testing.T) {
	source := history.Source{Cohort: 1}
	call := func(op fabric.Op, agent int, start, end time.Duration) history.Record {
		return history.Record{Op: op, Outcome: fabric.OK, Agent: source.Agent(agent, 0), Task: source.Task(1), Start: start, End: end, Lease: time.Hour}
	}
	dir, l := create(t, Options{})
	ok(t, l.Add([]history.Record{call(fabric.OpCreate, 1, 0, 1), call(fabric.OpClaim, 1, 2, 3), call(fabric.OpClaim, 2, 4, 9)}, 5))
	_, err := l.Checkpoint()
	ok(t, err)
	wantDoubt(t, dir, "never finished")
	if r := checkExport(t, dir); r.Verdict == result.Fail {
		t.Errorf("its export: %v", r.Reasons)
	}
}

func TestATornTailLosesOnlyItself(t *testing.T) {
	dir, whole := finishedRun(t, traffic{rate: 500, calls: 5000}, Options{})
	path := folderOf(dir).segment(1)
	data, err := os.ReadFile(path)
	ok(t, err)
	for _, size := range []int{len(data) - 1, len(data) * 9 / 10, len(data) / 2} {
		for _, zeros := range []int{0, 100_000} {
			ok(t, os.WriteFile(path, append(slices.Clone(data[:size]), make([]byte, zeros)...), 0o644))
			// A block holds the 1,000 calls between two checkpoints.
			if kept := wantDoubt(t, dir, "torn").Calls; int(kept) < int(whole.Calls)*size/len(data)-1200 {
				t.Errorf("%d of %d bytes kept %d calls", size, len(data), kept)
			}
		}
	}
}

func TestNoDamagedOrMissingByteEverPasses(t *testing.T) {
	dir, _ := finishedRun(t, traffic{rate: 5, calls: 20}, Options{})
	path := folderOf(dir).segment(1)
	data, err := os.ReadFile(path)
	ok(t, err)
	for i := range len(data) - 1 {
		damaged := slices.Clone(data)
		damaged[i] ^= 0x10
		ok(t, os.WriteFile(path, damaged, 0o644))
		wantBadInput(t, dir, "damaged")
		ok(t, os.WriteFile(path, data[:i], 0o644))
		if r, err := Check(dir); err == nil && r.Verdict != result.Inconclusive {
			t.Fatalf("the first %d bytes: %v", i, r.Verdict)
		}
	}
}

func TestSegmentsMustFollowOn(t *testing.T) {
	for name, c := range map[string]struct {
		harm  func(f folder) error
		cause string
	}{
		"first lost":  {func(f folder) error { return os.Remove(f.segment(1)) }, "00000001.seg"},
		"middle lost": {func(f folder) error { return os.Remove(f.segment(2)) }, "missing"},
		"middle torn": {func(f folder) error { return os.Truncate(f.segment(2), 9000) }, "00000002.seg is damaged"},
		"replaced":    {func(f folder) error { return os.Rename(f.segment(3), f.segment(2)) }, "does not follow on"},
		"all lost":    {func(f folder) error { return os.RemoveAll(string(f)) }, "not a run folder"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, _ := finishedRun(t, bulky(0), Options{MaxBytes: 6 * smallCap})
			ok(t, c.harm(folderOf(dir)))
			wantBadInput(t, dir, c.cause)
		})
	}
}

func checkExport(t *testing.T, dir string) *result.Result {
	t.Helper()
	file := filepath.Join(t.TempDir(), "export.jsonl")
	ok(t, store.ExportFile(dir, file))
	r, err := Check(file)
	ok(t, err)
	return r
}

func TestAnExportIsJudgedAsItsRunWas(t *testing.T) {
	ticks := ticksOf(traffic{rate: 500, calls: 5000, flawEvery: 90}.records())
	late := ticks[40].records
	ticks[40].records, ticks[60].records = nil, slices.Concat(late, ticks[60].records)
	dir, l := create(t, Options{})
	play(t, l, ticks)
	run, got := finish(t, dir, l), checkExport(t, dir)
	for i := range run.Witnesses {
		run.Witnesses[i].File = ""
	}
	want := &result.Result{Format: result.Format, Report: run.Report, Guarantees: run.Guarantees, Latency: map[string]result.CallLatency{}}
	if want.Decide(); asJSON(t, got) != asJSON(t, want) || run.Voided == 0 {
		t.Errorf("the export gave\n%.3000s\nand the run\n%.3000s", asJSON(t, got), asJSON(t, want))
	}
}

func TestTheExportOfACappedRunRaisesNoFalseAlarm(t *testing.T) {
	dir, run := finishedRun(t, bulky(0), Options{MaxBytes: smallCap})
	if got := checkExport(t, dir); got.Verdict != result.Pass || got.Calls == run.Calls || got.Calls != run.Calls-run.History.DroppedCalls {
		t.Errorf("%v in %d calls, after %+v", got.Reasons, got.Calls, run.History)
	}
}

func TestBadFilesLoseNothing(t *testing.T) {
	dir := t.TempDir()
	bad, empty := filepath.Join(dir, "bad.jsonl"), filepath.Join(dir, "empty.jsonl")
	ok(t, errors.Join(os.WriteFile(bad, []byte("\n{"), 0o644), os.WriteFile(empty, []byte("\n"), 0o644)))
	wantBadInput(t, bad, "bad.jsonl: line 2")
	wantBadInput(t, filepath.Join(dir, "absent"), "absent")
	wantDoubt(t, empty, "no calls")
	if store.ExportFile(bad, empty) == nil || store.ExportFile(empty, empty) == nil {
		t.Error("the export went ahead")
	}
	left, _ := os.ReadDir(dir)
	if data, _ := os.ReadFile(empty); string(data) != "\n" || len(left) != 2 {
		t.Errorf("left %q and %v", data, left)
	}
}

func TestFormatOneStillReads(t *testing.T) {
	const run = "testdata/format1"
	want, err := os.ReadFile(run + ".jsonl")
	ok(t, err)
	var got bytes.Buffer
	// The header is written with every guarantee that there is now.
	_, calls, _ := bytes.Cut(want, []byte("\n"))
	if ok(t, store.Export(run, &got)); !bytes.HasSuffix(got.Bytes(), calls) || !bytes.Contains(got.Bytes(), []byte(`"request_lifetime":"1s"`)) {
		t.Errorf("exported as\n%s", &got)
	}
	if r, err := Check(run); err != nil || r.Verdict != result.Fail || r.Calls != 11 || r.ViolatingTasks != 1 {
		t.Errorf("%+v, %v", r, err)
	}
}
