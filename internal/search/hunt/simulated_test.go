package hunt

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// simulated is a target whose trials take no time.
type simulated struct {
	// bug returns the violations of exclusive to expect in each lease of load.
	bug func(*scenario.Scenario) float64
	// spoil may change a trial's result before its verdict is decided.
	spoil func(number int, r *result.Result)
	// throughYAML writes and loads each trial, as a run does.
	throughYAML bool
	// scriptTakes is the seconds in which a script is found. At zero none is.
	scriptTakes float64
	random      *rand.Rand
	now         time.Time
	trials      int
}

func newTarget(seed uint64, bug func(*scenario.Scenario) float64) *simulated {
	return &simulated{bug: bug, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), spoil: func(int, *result.Result) {}}
}

var untested = check.New(history.Header{}).Report().Invariants

func correct(*scenario.Scenario) float64 { return 0 }

func (target *simulated) script() *result.Result {
	r := runfolder.ResultWithoutCalls("the calls did not show it again")
	r.Run = &result.RunInfo{Started: target.now, Agents: 2}
	if target.scriptTakes > 0 {
		r.Verdict, r.Replay = result.Fail, &result.Replay{Seconds: target.scriptTakes, Calls: 4, Tries: 20, Failed: 12, Broke: "exclusive"}
		target.now = target.now.Add(time.Duration(target.scriptTakes) * time.Second)
	}
	return r
}

func (target *simulated) soak(s *scenario.Scenario) *result.Result {
	if s.Name == scriptTrial {
		return target.script()
	}
	lease := time.Duration(s.Lease).Seconds()
	leases := s.Duration.Of(time.Duration(s.Lease)).Seconds() / lease
	var violations uint64
	for at := target.random.ExpFloat64() / target.bug(s); at < leases; at += target.random.ExpFloat64() / target.bug(s) {
		if violations++; violations == 1 && s.FailFast {
			leases = min(leases, at+0.5)
		}
	}
	r := &result.Result{
		Format: result.Format, Report: check.Report{Invariants: slices.Clone(untested)}, Latency: map[string]result.CallLatency{},
		Run: &result.RunInfo{Started: target.now}, Load: &result.Load{Seconds: leases * lease}, Settling: &result.Settling{Seconds: lease},
	}
	r.Calls, r.Latency["claim_next"] = 100, result.CallLatency{Service: result.Summary{Count: 50, P50: 0.01}}
	for _, fault := range s.Faults {
		r.Incidents = append(r.Incidents, result.Incident{Kind: string(fault.Kind)})
	}
	for i := range r.Invariants {
		r.Invariants[i].Checked = 10
	}
	if violations > 0 {
		invariant(r, "exclusive").Violations = violations
		r.Witnesses = []check.Witness{{Invariant: "exclusive", File: "witnesses/exclusive-1.jsonl"}}
	}
	target.spoil(target.trials, r)
	target.trials++
	r.Decide()
	return r
}

func invariant(r *result.Result, name string) *check.Invariant {
	for i := range r.Invariants {
		if r.Invariants[i].Name == name {
			return &r.Invariants[i]
		}
	}
	panic("no invariant " + name)
}

func leaveUntested(r *result.Result, name string) {
	invariant(r, name).Checked = 0
	r.Doubts = append(r.Doubts, name+" was never put to the test: "+r.Advice(name))
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func parse(t failer, text string) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Parse("test", []byte(text), nil, nil)
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return s
}

// play runs a hunt to its end. A new strategy plans each round, as after a resume.
func (target *simulated) play(t failer, base *scenario.Scenario, budget time.Duration) (rounds [][]series.Trial) {
	t.Helper()
	for {
		var round []series.Trial
		var longest float64
		for i, s := range New(base, budget).Next(rounds) {
			if target.throughYAML {
				s = parse(t, string(s.YAML()))
			}
			r := target.soak(s)
			round = append(round, series.Trial{Folder: fmt.Sprintf("trials/%03d-%d", len(rounds)+1, i+1), Scenario: s, Result: r})
			if r.Load != nil {
				longest = max(longest, r.Load.Seconds+r.Settling.Seconds)
			}
		}
		if len(round) == 0 {
			return rounds
		}
		target.now = target.now.Add(time.Duration((longest + 1) * float64(time.Second)))
		if rounds = append(rounds, round); len(rounds) > 500 {
			t.Fatalf("the hunt does not end")
		}
	}
}

// hunt returns a hunt's result, and its reproducer if it wrote one.
func (target *simulated) hunt(t *testing.T, base *scenario.Scenario) (*result.Result, *scenario.Scenario) {
	t.Helper()
	return conclude(t, base, target.play(t, base, DefaultBudget), false)
}

func conclude(t *testing.T, base *scenario.Scenario, rounds [][]series.Trial, stopped bool) (*result.Result, *scenario.Scenario) {
	t.Helper()
	r, err := New(base, DefaultBudget).Conclude(t.TempDir(), rounds, stopped)
	if err != nil {
		t.Fatal(err)
	}
	if r.Hunt.Repro == nil {
		return r, nil
	}
	repro, err := scenario.Load(r.Hunt.Repro.Command[2], nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return r, repro
}

// failsOf100 runs a scenario a hundred times.
func (target *simulated) failsOf100(s *scenario.Scenario) (fails int) {
	for range 100 {
		if target.soak(s).Verdict == result.Fail {
			fails++
		}
	}
	return fails
}
