package capacity

import (
	"math"
	"testing"

	"github.com/leasesoak/leasesoak/internal/result"
)

func samplesOf(tasks func(load float64) float64, loads ...float64) []sample {
	var samples []sample
	for _, load := range loads {
		samples = append(samples, sample{load: load, tasks: tasks(load)})
	}
	return samples
}

func TestTheLawIsRecovered(t *testing.T) {
	for _, scale := range []float64{1, 10_000} {
		want := result.Scalability{Lambda: 3, Sigma: 0.02 / scale, Kappa: 1e-4 / scale / scale}
		got := fitLaw(samplesOf(want.At, 5*scale, 10*scale, 20*scale, 40*scale, 80*scale, 160*scale))
		if !got.Good || !near(got.Lambda, 3, 1e-6) || !near(got.Sigma, want.Sigma, 1e-6) || !near(got.Kappa, want.Kappa, 1e-6) ||
			!near(got.Peak.Load, 100*scale, 0.02) {
			t.Errorf("%+v, want %+v", got, want)
		}
	}
}

func TestNothingIsForecastWithoutGrounds(t *testing.T) {
	cliff := fitLaw(samplesOf(func(load float64) float64 {
		if load > 100 {
			return 20
		}
		return load
	}, 25, 50, 90, 100, 110, 200))
	if cliff.Good || cliff.Peak != nil {
		t.Errorf("a cliff: %+v", cliff)
	}
	straight := fitLaw(samplesOf(func(load float64) float64 { return 2 * load }, 1, 2, 4, 8, 16))
	if !straight.Good || straight.Peak != nil {
		t.Errorf("a straight line: %+v", straight)
	}
	if few := fitLaw(samplesOf(math.Sqrt, 1, 2, 4, 8)); few != nil {
		t.Errorf("four loads: %+v", few)
	}
}

func TestTheKneeOfOneQueueIsAtHalfItsCapacity(t *testing.T) {
	if knee := (queue{tasks: 400}).search(t, "agents: 50").Capacity.Knee; !near(knee, 200, 0.25) {
		t.Errorf("the knee is at %v", knee)
	}
	if knee := knee([]sample{{load: 1, calls: 1, latency: 1}, {load: 2, calls: 2, latency: 1}}); knee != 0 {
		t.Errorf("level latency has a knee at %v", knee)
	}
}

func TestTheSafeLeaseFollowsTheSlowestHeartbeat(t *testing.T) {
	withHeartbeats := func(count uint64) *result.SafeLease {
		return queue{tasks: 300, meddle: past(0, func(found *result.Result) {
			found.Latency["heartbeat"] = result.CallLatency{Summary: result.Summary{Count: count, Max: 150}}
		})}.search(t, "heartbeat: 500ms").Capacity.SafeLease
	}
	if safe := withHeartbeats(1000); !near(safe.Seconds, 0.8, 1e-9) || !near(safe.OneLost, 1.3, 1e-9) {
		t.Errorf("%+v", safe)
	}
	if safe := withHeartbeats(5); safe != nil {
		t.Errorf("from a handful of heartbeats: %+v", safe)
	}
}

func TestAStepsLatencyLeavesOutACallThatWasHardlyMade(t *testing.T) {
	found := &result.Result{Latency: map[string]result.CallLatency{
		"complete": {Summary: result.Summary{Count: 500, P99: 4}}, "invalidate": {Summary: result.Summary{Count: 1, P99: 90}},
	}}
	if worst := worstP99(found); worst != 4 {
		t.Errorf("the worst p99 is %v ms", worst)
	}
}
