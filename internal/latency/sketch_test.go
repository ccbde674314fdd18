package latency

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMergedSketchesStayCloseToTheHistogram(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var whole Histogram
		var merged Sketch
		for _, values := range rapid.SliceOf(rapid.SliceOf(rapid.Int64Range(1, highest))).Draw(t, "micros") {
			var part Histogram
			for _, value := range values {
				part.Record(time.Duration(value) * time.Microsecond)
			}
			var sketch Sketch
			sketch.Add(part)
			merged.Merge(sketch)
			whole.Merge(part)
		}
		for _, percent := range []float64{1, 50, 99, 100} {
			if got, want := merged.Percentile(percent), whole.Percentile(percent); math.Abs(float64(got-want)) > 0.045*float64(want) {
				t.Fatalf("p%v is %v, want about %v", percent, got, want)
			}
		}
	})
}
