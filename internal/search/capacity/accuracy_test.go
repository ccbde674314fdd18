package capacity

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/configs"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/judge/gate"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// soak runs real agents against the server in virtual time, and says how long that took.
func (s *server) soak(t *testing.T, tried *scenario.Scenario) (found *result.Result, took time.Duration) {
	lease := time.Duration(tried.Lease)
	thresholds, err := gate.New(tried.Thresholds, lease)
	if err != nil {
		t.Fatal(err)
	}
	course, total := timeline.New(), latency.Tally{}
	s.random = rand.New(rand.NewPCG(tried.Seed, 2))
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		found, err = inprocess.Soak(t.Context(), s, inprocess.Config{
			Run: fabric.Run{ID: "test", Lease: lease}, Seed: tried.Seed,
			Load: func(lease time.Duration) agents.Load { return cohort.LoadOf(tried, lease) },
			OnSecond: func(second *latency.Second) bool {
				total.Merge(&second.Tally)
				course.Observe(second)
				thresholds.Observe(second)
				return thresholds.ShouldStop()
			},
		})
		took = time.Since(began)
	})
	if err != nil {
		t.Fatal(err)
	}
	found.Run, found.Load = &result.RunInfo{Lease: lease.Seconds()}, &result.Load{}
	found.Latency, found.Timeline, found.Thresholds = result.SummarizeCalls(&total), course.Points(), thresholds.Results()
	found.Decide()
	return found, took
}

// truth is the load that would use all of the server. It comes from the server's own
// count of the work that ten minutes of a known load bring, with no call kept waiting.
func (sh shape) truth(t *testing.T, base *scenario.Scenario) float64 {
	if len(base.Thresholds) > 0 {
		return sh.truthByThresholds(t, base)
	}
	const length = 10 * time.Minute
	p, roomy := newPlan(base), &server{shape: sh}
	// How long a retry waits makes no difference to the work of the long run.
	roomy.slots, roomy.grants, roomy.backoff = 64, 0, min(sh.backoff, ms)
	load := p.round(p.first / p.tasksAt(p.first, p.lease()) * 30)
	roomy.soak(t, p.trial(load, 1000, []scenario.Phase{{Duration: p.span(length)}}))
	if sh.grants > 0 {
		return load * sh.grants * length.Seconds() / float64(roomy.granted)
	}
	return load * float64(sh.slots) * float64(length) / float64(roomy.busy)
}

// truthByThresholds bisects with trials of three minutes.
func (sh shape) truthByThresholds(t *testing.T, base *scenario.Scenario) float64 {
	p := newPlan(base)
	from, to := p.first, 4*p.first
	for to > 1.01*from {
		load := p.round(math.Sqrt(from * to))
		found, _ := (&server{shape: sh}).soak(t, p.step(load, 1000, 3*time.Minute))
		if found.Verdict == result.Fail {
			to = load
		} else {
			from = load
		}
	}
	return to
}

// betweenTrials is about what a real run takes to end one trial and start the next.
const betweenTrials = time.Second

type searched struct {
	*result.Result
	// from and to are the first bracket.
	from, to        float64
	bracketed, took time.Duration
}

func (sh shape) search(t *testing.T, base *scenario.Scenario) (s searched) {
	var rounds [][]series.Trial
	for next := New(base).Next(nil); len(next) > 0; next = New(base).Next(rounds) {
		tried := parse(t, next[0].YAML())
		found, took := (&server{shape: sh}).soak(t, tried)
		rounds = append(rounds, []series.Trial{{Folder: fmt.Sprint("trials/", len(rounds)), Scenario: tried, Result: found}})
		if s.took += took + betweenTrials; s.from == 0 || s.to == 0 {
			s.from, s.to = newPlan(base).replay(rounds).bracket()
			s.bracketed = s.took
		}
	}
	var err error
	if s.Result, err = New(base).Conclude("out", rounds, false); err != nil {
		t.Fatal(err)
	}
	return s
}

const ms = time.Millisecond

// starter is the load of the scenarios that init writes.
const starter = "agents: 200\nlease: 2s\nduration: 30s\n"

func TestTheAnswerIsJustUnderTheTruth(t *testing.T) {
	text, _ := configs.Scenario("capacity")
	builtIn := string(text)
	cases := []struct {
		name, scenario string
		shape
	}{
		{"small", builtIn, shape{slots: 4, service: 20 * ms}},
		{"under the first step", starter, shape{slots: 4, service: 10 * ms}},
		{"long backoff", starter + "target: {guarantees: {backoff: 1m}}\n", shape{slots: 2, service: 2 * ms, backoff: time.Minute}},
		{"by rate", builtIn + "capacity: {vary: rate}\n", shape{slots: 5, service: 10 * ms}},
		{"large", starter, shape{slots: 4, service: ms}},
		{"many slow slots", builtIn, shape{slots: 50, service: 100 * ms}},
		{"uneven", starter, shape{slots: 2, service: ms, uneven: true}},
		{"cheap polls", starter, shape{slots: 2, service: 2 * ms, cheapPolls: true}},
		{"thrashing", builtIn, shape{slots: 4, service: 4 * ms, thrashes: true}},
		{"shedding", starter, shape{slots: 2, service: ms, sheds: true}},
		{"tight threshold", starter + "thresholds: [p99 < 25ms]\n", shape{slots: 2, service: 2 * ms, uneven: true}},
		{"few grants", starter, shape{slots: 16, service: ms, grants: 300}},
	}
	seeds := uint64(3)
	if !testenv.Full() {
		cases, seeds = cases[:3], 1
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			base := parse(t, []byte(c.scenario))
			truth := c.truth(t, base)
			for seed := range seeds {
				base.Seed = 100*seed + 1
				found := c.search(t, base)
				steps := found.Capacity.Steps
				share := steps[slices.IndexFunc(steps, func(s result.Step) bool { return s.Folder == found.Capacity.Shown })].Load / truth
				t.Logf("%.3f of %.0f, in %d trials and %.0f s; after %.0f s, %.2f to %.2f",
					share, truth, len(steps), found.took.Seconds(), found.bracketed.Seconds(), found.from/truth, found.to/truth)
				least, most, longest := 0.95, 1.0, 3*time.Minute
				if c.grants > 0 || len(base.Thresholds) > 0 {
					// No count of calls places these limits, so the search has only its trials to go by.
					// It then falls short of its goals, as docs/capacity.md says.
					least, most, longest = 0.93, 1.01, 6*time.Minute
				}
				if found.Verdict != result.Pass || share > most || share < least || found.took > longest {
					t.Errorf("%q: %+v", found.Reasons, steps)
				}
				if found.bracketed > time.Minute || found.from > truth || found.to < truth {
					t.Error("the first bracket is late or wrong")
				}
			}
		})
	}
}
