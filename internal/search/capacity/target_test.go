package capacity

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/judge/gate"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// queue is a simulated target: one line of tasks, served at a fixed rate. Its
// seconds go through the real timeline and thresholds.
type queue struct {
	// tasks is its true capacity, in tasks a second.
	tasks float64
	// grants, if set, is the length of its leases, whatever is asked for.
	grants time.Duration
	// meddle changes the result of a trial, which is numbered from 0. The first is the ramp.
	meddle func(number int, s *scenario.Scenario, found *result.Result)
	// earlier are the rounds that the search has had before.
	earlier [][]series.Trial
}

const serviceTime = 5 * time.Millisecond

func (q queue) soak(t *testing.T, s *scenario.Scenario) *result.Result {
	lease := cmp.Or(q.grants, time.Duration(s.Lease))
	load, random := cohort.LoadOf(s, lease), rand.New(rand.NewPCG(s.Seed, 1))
	thresholds, err := gate.New(s.Thresholds, lease)
	if err != nil {
		t.Fatal(err)
	}
	course, total, waiting := timeline.New(), latency.Tally{}, 0.0
	for at := time.Duration(0); at < load.Duration() && !thresholds.ShouldStop(); at += time.Second {
		phase, _ := load.At(at + time.Second/2)
		waiting += phase.ScheduledRate()
		served := min(waiting, q.tasks*(1+0.02*random.NormFloat64()))
		waiting -= served
		second := latency.Second{At: at, Phase: phase.Name, Backlog: int(waiting)}
		took := time.Duration(float64(serviceTime)/max(1-served/q.tasks, 0.1) + waiting/q.tasks*float64(time.Second))
		for _, op := range []fabric.Op{fabric.OpCreate, fabric.OpHeartbeat, fabric.OpComplete} {
			for range int(served + random.Float64()) {
				second.Calls[op].Response.Record(took)
				second.Calls[op].Outcomes[fabric.OK]++
			}
		}
		total.Merge(&second.Tally)
		course.Observe(&second)
		thresholds.Observe(&second)
	}
	return &result.Result{
		Format: result.Format, Run: &result.RunInfo{Lease: lease.Seconds()}, Load: &result.Load{}, Settling: &result.Settling{},
		Report:  check.Report{Calls: total.Answered(), Invariants: []check.Invariant{{Name: "exclusive", Checked: 1}}},
		Latency: result.SummarizeCalls(&total), Timeline: course.Points(), Thresholds: thresholds.Results(),
	}
}

func parse(t *testing.T, text []byte) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Parse("test", text, nil, nil)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return s
}

// profile asks for one task a second from every agent.
const profile = "seed: 1\nwork: 0.5s\npoll: 0.5s\nmix: {finish: 1}\nduration: 8s\n"

// trials runs a search as a run does: each scenario is stored and read back, and
// each round is chosen by a new strategy, as after a resume.
func (q queue) trials(t *testing.T, s *scenario.Scenario) (rounds [][]series.Trial) {
	t.Helper()
	rounds = q.earlier
	for number := 0; ; number++ {
		if number == 100 {
			t.Fatal("the search does not end")
		}
		next := New(s).Next(rounds)
		if len(next) == 0 {
			break
		}
		if len(next) > 1 {
			t.Fatalf("%d trials would share the target", len(next))
		}
		tried := parse(t, next[0].YAML())
		found := q.soak(t, tried)
		if q.meddle != nil {
			q.meddle(number, tried, found)
		}
		found.Decide()
		rounds = append(rounds, []series.Trial{{Folder: fmt.Sprint("trials/", number), Scenario: tried, Result: found}})
	}
	return rounds
}

func (q queue) search(t *testing.T, settings string) *result.Result {
	t.Helper()
	s := parse(t, []byte(profile+settings))
	rounds := q.trials(t, s)
	found, err := New(s).Conclude("out", rounds, false)
	if err == nil {
		// JSON has no NaN or infinity.
		err = found.Write(io.Discard)
	}
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func near(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

func stall(found *result.Result) { found.Thresholds[0].Verdict = result.Fail }

func silence(found *result.Result) {
	last := &found.Timeline[len(found.Timeline)-1]
	last.CallsPerSecond, last.ErrorsPerSecond = 10, 10
	found.Settling, found.Doubts = nil, []string{"the target gave no answer for 10s"}
}

func neverBegin(found *result.Result) {
	*found = result.Result{Run: &result.RunInfo{}, Doubts: []string{"cannot prepare: connection refused"}}
}
