package timeline

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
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
func writeLog(t *testing.T, path string, place Place, from, to int) Place {
	t.Helper()
	log, err := OpenLog(path, started, 3*time.Second, place)
	if err != nil {
		t.Fatal(err)
	}
	for at := from; at < to; at++ {
		err = errors.Join(err, log.Observe(wideSecond(at)))
	}
	reached := log.Place()
	if err := errors.Join(err, log.Close()); err != nil {
		t.Fatal(err)
	}
	return reached
}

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

func TestHdrHistogramReadsTheLogBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "latency.hlog")
	writeLog(t, path, Place{}, 0, 7)
	reader := hdr.NewHistogramLogReader(bytes.NewReader(read(t, path)))
	for _, interval := range [][2]int{{0, 3}, {3, 6}, {6, 7}} {
		var tally latency.Tally
		for at := interval[0]; at < interval[1]; at++ {
			tally.Merge(&wideSecond(at).Tally)
		}
		calls := tally.Calls[fabric.OpClaimNext]
		for i, want := range []latency.Histogram{calls.Response, calls.Service} {
			got, err := reader.NextIntervalHistogram()
			if err != nil || got == nil {
				t.Fatalf("interval %v is missing (%v)", interval, err)
			}
			from, to := got.StartTimeMs()-started.UnixMilli(), got.EndTimeMs()-started.UnixMilli()
			if got.Tag() != []string{"claim_next", "claim_next.service"}[i] || from != 1000*int64(interval[0]) || to != 1000*int64(interval[1]) || !got.Equals(dense(t, want)) {
				t.Errorf("interval %v reads as %s from %d to %d ms, with %d values", interval, got.Tag(), from, to, got.TotalCount())
			}
		}
	}
	if extra, err := reader.NextIntervalHistogram(); extra != nil || err != nil {
		t.Errorf("more follows (%v)", err)
	}
}

func TestAResumedLogIsTheSame(t *testing.T) {
	whole, resumed := filepath.Join(t.TempDir(), "whole"), filepath.Join(t.TempDir(), "resumed")
	writeLog(t, whole, Place{}, 0, 7)
	// The checkpoint falls in the middle of an interval.
	checkpoint := writeLog(t, resumed, Place{}, 0, 4)
	writeLog(t, resumed, checkpoint, 4, 7)
	if !bytes.Equal(read(t, whole), read(t, resumed)) {
		t.Error("they differ")
	}
	if _, err := OpenLog(resumed, started, time.Second, Place{Offset: 1 << 30}); err == nil {
		t.Error("resumed past the end of the file")
	}
}

func BenchmarkLogLine(b *testing.B) {
	h := wideSecond(0).Calls[fabric.OpClaimNext].Service
	b.Run("sparse", func(b *testing.B) {
		var e encoder
		for b.Loop() {
			e.encode(h)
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
