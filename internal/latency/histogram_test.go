package latency

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

func TestSixtyFourCohortsMergeToOneHistogram(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 4))
	whole := hdr.New(1, highest, 3)
	var merged Tally
	for cohort := range 64 {
		// Cohorts differ in speed and size, so averaging their percentiles would show.
		var own Tally
		for range 100 + 40*cohort {
			micros := int64(math.Exp(random.NormFloat64() + 5 + float64(cohort)/8))
			own.Calls[0].Response.Record(time.Duration(micros) * time.Microsecond)
			if err := whole.RecordValue(micros); err != nil {
				t.Fatal(err)
			}
		}
		merged.Merge(&own)
	}
	response := merged.Calls[0].Response
	for _, percent := range []float64{1, 25, 50, 90, 99, 99.9, 99.99, 100} {
		if got, want := response.Percentile(percent).Microseconds(), whole.ValueAtPercentile(percent); got != want {
			t.Errorf("p%v is %d µs, and %d µs in one histogram", percent, got, want)
		}
	}
	counts := map[int64]uint64{}
	for bucket, count := range response.All() {
		counts[bucket.lowest()] = count
	}
	for _, bar := range whole.Distribution() {
		if got := counts[bar.From]; int64(got) != bar.Count {
			t.Errorf("%d values from %d µs, and %d in one histogram", got, bar.From, bar.Count)
		}
	}
	if int64(response.Count()) != whole.TotalCount() {
		t.Errorf("%d values, and %d in one histogram", response.Count(), whole.TotalCount())
	}
}

func TestValuesOutOfRangeAreClampedAndCounted(t *testing.T) {
	var h Histogram
	h.Record(-time.Second)
	h.Record(3 * time.Hour)
	if h.Count() != 2 || h.Clamped != 1 || h.Percentile(50) != 0 || h.Percentile(100).Round(time.Minute) != time.Hour {
		t.Errorf("%+v", h)
	}
}
