package timeline

import (
	"math"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
)

func secondOf(at, calls int, each time.Duration) *latency.Second {
	s := &latency.Second{At: time.Duration(at) * time.Second, Phase: "steady", Agents: 10, Backlog: 4, Held: 6, TargetMemory: 50e6}
	for range calls {
		s.Calls[fabric.OpComplete].Response.Record(each)
		s.Calls[fabric.OpComplete].Outcomes[fabric.OK]++
	}
	return s
}

func TestAWeekStaysBoundedAndMergesItsHistograms(t *testing.T) {
	const week = 7 * 24 * 3600
	// The mean of these seconds' medians would be half a second.
	seconds := []*latency.Second{secondOf(0, 97, time.Millisecond), secondOf(0, 3, time.Second)}
	line := New()
	for at := range week {
		seconds[at%2].At = time.Duration(at) * time.Second
		line.Observe(seconds[at%2])
	}
	var covered float64
	points := line.Points()
	for _, p := range points {
		if p.At != covered || p.CompletedPerSecond != 50 || p.Backlog != 4 || p.Held != 6 || math.Abs(p.P50-1) > 0.045 || math.Abs(p.P99-1000) > 45 {
			t.Fatalf("after %vs: %+v", covered, p)
		}
		covered += p.Seconds
	}
	state, err := line.MarshalBinary()
	if covered != week || len(points) > mostPoints || len(points) < mostPoints/2 || err != nil || len(state) > 256<<10 {
		t.Errorf("%d points cover %vs, in %d bytes (%v)", len(points), covered, len(state), err)
	}
}

func TestAResumedTimelineIsTheSame(t *testing.T) {
	whole, resumed := New(), New()
	for at := range 2000 {
		second := secondOf(at, at%7, time.Duration(at)*time.Millisecond)
		whole.Observe(second)
		if at%267 == 0 {
			state, err := resumed.MarshalBinary()
			if resumed = new(Timeline); err != nil || resumed.UnmarshalBinary(state) != nil {
				t.Fatalf("resuming: %v", err)
			}
		}
		resumed.Observe(second)
	}
	if !reflect.DeepEqual(whole.Points(), resumed.Points()) || !reflect.DeepEqual(whole.Trends(), resumed.Trends()) {
		t.Error("they differ")
	}
}

func TestFormat1StateOpens(t *testing.T) {
	state, err := os.ReadFile("testdata/state1.gob")
	if err != nil {
		t.Fatal(err)
	}
	line := New()
	want := []result.Point{{Seconds: 1, Phase: "steady", CallsPerSecond: 1, CompletedPerSecond: 1, P50: 2, P99: 2, Max: 2, Backlog: 4, Held: 6, TargetMemory: 50e6}}
	if err := line.UnmarshalBinary(state); err != nil || !reflect.DeepEqual(line.Points(), want) {
		t.Errorf("got %+v, %v", line.Points(), err)
	}
}
