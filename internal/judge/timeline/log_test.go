package timeline

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
)

var started = time.Date(2026, 1, 5, 10, 0, 0, 250e6, time.UTC)

// wideSecond has values from zero to past the hour at which they are clamped.
func wideSecond(at int) *latency.Second {
	random := rand.New(rand.NewPCG(uint64(at), 0))
	s := &latency.Second{At: time.Duration(at) * time.Second}
	for range 2000 {
		s.Calls[fabric.OpClaimNext].Response.Record(time.Duration(math.Exp2(9 + 34*random.Float64())))
		s.Calls[fabric.OpClaimNext].Service.Record(time.Duration(random.Int64N(5e6)))
	}
	return s
}

// writeLog logs the seconds from from up to to, and returns the place after them.
func writeLog(t *testing.T, path string, mostBytes int64, place Place, from, to int) Place {
	t.Helper()
	log, err := OpenLog(path, started, mostBytes, place)
	if err != nil {
		t.Fatal(err)
	}
	for at := from; at < to; at++ {
		err = errors.Join(err, log.Observe(wideSecond(at)))
		if size := int64(len(read(t, path))); size > mostBytes {
			t.Fatalf("after %d s the log has %d bytes", at, size)
		}
	}
	reached := log.Place()
	end := log.Close
	if to < wholeRun {
		// A process that is killed does not flush.
		end = log.file.Close
	}
	if err := errors.Join(err, end()); err != nil {
		t.Fatal(err)
	}
	return reached
}

// In wholeRun seconds, a log of smallLog bytes fills three times, the last in the middle of a pair.
const wholeRun, smallLog = 43, 60_000

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// dense returns the same values in the library's form.
func dense(t testing.TB, h latency.Histogram) *hdr.Histogram {
	same := hdr.New(1, time.Hour.Microseconds(), significantFigures)
	for bucket, count := range h.All() {
		if err := same.RecordValues(bucket.Highest().Microseconds(), int64(count)); err != nil {
			t.Fatal(err)
		}
	}
	return same
}

// intervalsOf reads a log with the library, and checks that each interval has the
// values of its seconds and follows the one before. It returns their lengths.
func intervalsOf(t *testing.T, path string) (lengths []int) {
	t.Helper()
	reader := hdr.NewHistogramLogReader(bytes.NewReader(read(t, path)))
	for from := 0; from < wholeRun; from += lengths[len(lengths)-1] {
		for i, tag := range []string{"claim_next", "claim_next.service"} {
			got, err := reader.NextIntervalHistogram()
			if err != nil || got == nil {
				t.Fatalf("the interval at %d s is missing (%v)", from, err)
			}
			length := int(got.EndTimeMs()-got.StartTimeMs()) / 1000
			var tally latency.Tally
			for at := range length {
				tally.Merge(&wideSecond(from + at).Tally)
			}
			want := []latency.Histogram{tally.Calls[fabric.OpClaimNext].Response, tally.Calls[fabric.OpClaimNext].Service}[i]
			if start := got.StartTimeMs() - started.UnixMilli(); got.Tag() != tag || start != 1000*int64(from) || !got.Equals(dense(t, want)) {
				t.Fatalf("the interval at %d s reads as %s from %d ms for %d s, with %d values", from, got.Tag(), start, length, got.TotalCount())
			}
			if i == 0 {
				lengths = append(lengths, length)
			}
		}
	}
	if extra, err := reader.NextIntervalHistogram(); extra != nil || err != nil {
		t.Errorf("more follows (%v)", err)
	}
	return lengths
}

func TestHdrHistogramReadsTheLogBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "latency.hlog")
	writeLog(t, path, 1<<20, Place{}, 0, wholeRun)
	if lengths := intervalsOf(t, path); len(lengths) != wholeRun {
		t.Errorf("with room to spare, the intervals last %v s", lengths)
	}
	writeLog(t, path, smallLog, Place{}, 0, wholeRun)
	if lengths := intervalsOf(t, path); !slices.Equal(lengths, []int{8, 8, 8, 8, 4, 4, 3}) {
		t.Errorf("in a small log, the intervals last %v s", lengths)
	}
}

func TestAResumedLogHasEachSecondOnce(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "latency.hlog")
	for checkpoint := 1; checkpoint < 30; checkpoint += 2 {
		place := writeLog(t, path, smallLog, Place{}, 0, checkpoint)
		for _, killed := range []int{checkpoint, checkpoint + 3, checkpoint + 12} {
			writeLog(t, path, smallLog, Place{}, 0, killed)
			if err := os.WriteFile(path, append(read(t, path), "Tag=claim_next,0"...), 0o600); err != nil {
				t.Fatal(err)
			}
			// A stored place shares nothing with the log that it came from.
			place := Place{place.Offset, place.Pending.Stored().Tally(), place.From, place.To}
			writeLog(t, path, smallLog, place, checkpoint, wholeRun)
			intervalsOf(t, path)
		}
	}
	if _, err := OpenLog(filepath.Join(dir, "gone"), started, smallLog, Place{Offset: 1}); err == nil {
		t.Error("resumed a log that is gone")
	}
	if _, err := OpenLog(path, started, smallLog, Place{Offset: 1 << 30}); err == nil {
		t.Error("resumed past the end of the file")
	}
	place := writeLog(t, path, smallLog, Place{}, 0, 7)
	if err := os.Truncate(path, place.Offset/2); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenLog(path, started, smallLog, place); err == nil {
		t.Error("resumed a log that was cut short")
	}
}

// Format 1 had long intervals from the start.
func TestALogIsResumedWithinALongFirstInterval(t *testing.T) {
	path := filepath.Join(t.TempDir(), "latency.hlog")
	place := writeLog(t, path, smallLog, Place{}, 0, 0)
	for ; place.To < 11*time.Second; place.To += time.Second {
		place.Pending.Merge(&wideSecond(int(place.To.Seconds())).Tally)
	}
	writeLog(t, path, smallLog, place, 11, wholeRun)
	intervalsOf(t, path)
}

// BenchmarkCoarsen gives the time for which a full log holds up the judge, when its lines are short and many.
func BenchmarkCoarsen(b *testing.B) {
	log, err := OpenLog(filepath.Join(b.TempDir(), "latency.hlog"), started, 0, Place{})
	if err != nil {
		b.Fatal(err)
	}
	full, _, _ := log.read()
	for ; len(full) < 8<<20; log.at.To += time.Second {
		for op := range fabric.OpCount {
			var h latency.Histogram
			for range 20 {
				h.Record(time.Duration(rand.Int64N(5e6)))
			}
			full = log.codec.appendLine(full, fabric.Op(op).String(), log.at.To, log.at.To+time.Second, h)
		}
	}
	for b.Loop() {
		log.interval = time.Second
		if err := errors.Join(log.replace(full), log.coarsen()); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkLogLine(b *testing.B) {
	h := wideSecond(0).Calls[fabric.OpClaimNext].Service
	b.Run("sparse", func(b *testing.B) {
		var c codec
		for b.Loop() {
			c.appendLine(nil, "", 0, 0, h)
		}
	})
	b.Run("library", func(b *testing.B) {
		writer := hdr.NewHistogramLogWriter(io.Discard)
		for b.Loop() {
			if err := writer.OutputIntervalHistogram(dense(b, h)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
