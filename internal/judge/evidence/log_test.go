package evidence

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// finish ends a run as the judge does, and returns its result.
func finish(t testing.TB, dir string, l *Log, doubts ...string) *result.Result {
	t.Helper()
	ok(t, l.Finish())
	report, err := l.Report()
	ok(t, err)
	r := &result.Result{
		Format: result.Format, Report: report, Guarantees: testHeader.Guarantees, Doubts: doubts,
		Latency: map[string]result.CallLatency{"create": {}}, Run: &result.RunInfo{ID: "r"}, History: new(l.Summary()),
	}
	r.Decide()
	ok(t, atomicfile.Stream(filepath.Join(dir, result.FileName), r.Write))
	return r
}

func asJSON(t testing.TB, r *result.Result) string {
	t.Helper()
	var text strings.Builder
	ok(t, r.Write(&text))
	return text.String()
}

func wantCheck(t *testing.T, dir string, want *result.Result) {
	t.Helper()
	got, err := Check(dir)
	ok(t, err)
	if asJSON(t, got) != asJSON(t, want) {
		t.Errorf("the check gave\n%.3000s\nand the run\n%.3000s", asJSON(t, got), asJSON(t, want))
	}
}

func replayed(t *testing.T, dir string) (ticks []tick) {
	t.Helper()
	ok(t, store.Replay(dir, func(records []history.Record, watermark time.Duration) error {
		ticks = append(ticks, tick{append([]history.Record{}, records...), watermark})
		return nil
	}))
	return ticks
}

func TestReplayGivesBackWhatWasAdded(t *testing.T) {
	// The first batch spans several blocks, and the third is late.
	records := traffic{rate: 500, calls: 3 * blockRecords}.records()
	last := len(records) - 1
	ticks := []tick{{records[1:last], records[last].Start}, {records[:0], records[last].Start}, {records[:1], time.Hour}}
	dir, l := create(t, Options{})
	play(t, l, ticks)
	ok(t, l.Finish())
	if !reflect.DeepEqual(replayed(t, dir), ticks) {
		t.Error("the batches or their watermarks changed")
	}
}

func TestACallTakesAtMost24Bytes(t *testing.T) {
	for _, load := range []traffic{
		{rate: 500, calls: 30_000}, {rate: 500, calls: 30_000, backlog: 10 * time.Second},
		{rate: 50_000, calls: 200_000}, {rate: 50_000, calls: 200_000, backlog: time.Second},
	} {
		_, l := create(t, Options{})
		play(t, l, ticksOf(load.records()))
		ok(t, l.Finish())
		size := float64(l.Summary().Bytes) / float64(load.calls)
		if t.Logf("%d calls a second, claimed after %v: %.1f bytes a call", load.rate, load.backlog, size); size > 24 {
			t.Fail()
		}
	}
}

func TestResumeEndsAsAnUnbrokenRunDoes(t *testing.T) {
	ticks := ticksOf(bulky(30).records())
	for _, o := range []Options{{}, {MaxBytes: 1}} {
		unbrokenDir, unbroken := create(t, o)
		play(t, unbroken, ticks)
		want := finish(t, unbrokenDir, unbroken)
		for back := 1; back <= 2; back++ {
			t.Run(fmt.Sprintf("cap %d, %d checkpoints back", o.MaxBytes, back), func(t *testing.T) {
				dir, crashed := create(t, o)
				states := play(t, crashed, ticks[:10*ticksPerCheckpoint])
				// These are never checkpointed, yet fill blocks, segments and the cap.
				for _, tick := range ticksOf(traffic{rate: 50_000, calls: 2 * blockRecords, padding: 2000}.records()) {
					ok(t, crashed.Add(tick.records, tick.watermark))
				}
				ok(t, crashed.Close())
				l, err := Resume(dir, states[len(states)-back], o)
				ok(t, err)
				play(t, l, ticks[(len(states)-back+1)*ticksPerCheckpoint:])
				got := finish(t, dir, l)
				wantCheck(t, dir, got)
				// The calls that were cut off may have pushed more out of the cap.
				got.History.Bytes, got.History.DroppedCalls = want.History.Bytes, want.History.DroppedCalls
				if asJSON(t, got) != asJSON(t, want) {
					t.Errorf("resumed:\n%.2000s\nunbroken:\n%.2000s", asJSON(t, got), asJSON(t, want))
				}
			})
		}
	}
}

// The backlog makes the checker's state take several parts, and each tick ends in a kill.
func TestAKillWhileTheCheckerIsSavedChangesNothing(t *testing.T) {
	ticks := ticksOf(traffic{rate: 50_000, calls: 25_000, backlog: 400 * time.Millisecond, flawEvery: 700, padding: 100}.records())
	var waits, wantWaits int
	unbrokenDir, unbroken := create(t, Options{OnWait: func(check.Wait, time.Duration, time.Duration) { wantWaits++ }})
	play(t, unbroken, ticks)
	want := finish(t, unbrokenDir, unbroken)

	o := Options{MaxBytes: 3_000_000, OnWait: func(check.Wait, time.Duration, time.Duration) { waits++ }}
	dir, l := create(t, o)
	killedSaving := 0
	for _, tick := range ticks {
		ok(t, l.Add(tick.records, tick.watermark))
		state := commit(t, l)
		ok(t, l.Close())
		if at, err := store.ParseSnapshot(state); err == nil && at.Saving() {
			killedSaving++
		}
		var err error
		l, err = Resume(dir, state, o)
		ok(t, err)
	}
	got := finish(t, dir, l)
	if got.History = want.History; asJSON(t, got) != asJSON(t, want) || waits != wantWaits || killedSaving == 0 {
		t.Errorf("after %d kills while saving, %d of %d waits and\n%.2000s\nunbroken:\n%.2000s", killedSaving, waits, wantWaits, asJSON(t, got), asJSON(t, want))
	}
}

func TestResumeRefusesAStateThatDoesNotFit(t *testing.T) {
	_, other := create(t, Options{})
	foreign := play(t, other, ticksOf(traffic{rate: 100, calls: 400}.records()))[0]
	dir, l := create(t, Options{})
	own := play(t, l, ticksOf(traffic{rate: 500, calls: 3000}.records()))[0]
	want := finish(t, dir, l)
	for _, state := range [][]byte{nil, foreign, own[:len(own)-1]} {
		if _, err := Resume(dir, state, Options{}); err == nil {
			t.Error("a wrong state was accepted")
		}
	}
	if _, err := Create(dir, testHeader, Options{}); !errors.Is(err, os.ErrExist) {
		t.Errorf("a second run in the folder: %v", err)
	}
	wantCheck(t, dir, want)
}

func TestTheCapDropsTheOldestAndKeepsWitnesses(t *testing.T) {
	dir, l := create(t, Options{MaxBytes: smallCap})
	records := bulky(30).records()
	play(t, l, ticksOf(records))
	want := finish(t, dir, l)
	var kept []history.Record
	for _, tick := range replayed(t, dir) {
		kept = append(kept, tick.records...)
	}
	if h := want.History; h.Bytes > smallCap || h.DroppedCalls == 0 || !reflect.DeepEqual(kept, records[h.DroppedCalls:]) {
		t.Errorf("kept %d of %d calls, and said %+v", len(kept), len(records), h)
	}
	wantCheck(t, dir, want)
	if len(want.Witnesses) == 0 {
		t.Fatal("no witness")
	}
	for _, witness := range want.Witnesses {
		alone, err := Check(filepath.Join(dir, witness.File))
		if ok(t, err); alone.Verdict != result.Fail || alone.Witnesses[0].Invariant != witness.Invariant {
			t.Errorf("%s alone: %v", witness.File, alone.Reasons)
		}
	}
}

func TestAWitnessThatWasCutOffLosesItsFile(t *testing.T) {
	dir, l := create(t, Options{})
	state := commit(t, l)
	play(t, l, ticksOf(traffic{rate: 500, calls: 100, flawEvery: 10}.records()))
	file := filepath.Join(dir, finish(t, dir, l).Witnesses[0].File)
	l, err := Resume(dir, state, Options{})
	ok(t, err)
	finish(t, dir, l)
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%s: %v", file, err)
	}
}

func TestReplayGoesOnWhenTheCapOvertakesIt(t *testing.T) {
	dir, l := create(t, Options{MaxBytes: smallCap})
	ticks := ticksOf(bulky(0).records())
	play(t, l, ticks[:200])
	var seen []time.Duration
	ok(t, store.Replay(dir, func(_ []history.Record, watermark time.Duration) error {
		if seen = append(seen, watermark); len(seen) == 1 {
			play(t, l, ticks[200:580])
		}
		return nil
	}))
	if !slices.IsSorted(seen) || len(slices.Compact(slices.Clone(seen))) != len(seen) || seen[len(seen)-1] != ticks[579].watermark {
		t.Errorf("watermarks: %v", seen)
	}
}
