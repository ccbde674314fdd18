package compare

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
)

// target is a simulated one: milliseconds a call, calls a second, and the share that fail.
type target struct{ millis, rate, failing float64 }

var usual = target{millis: 10, rate: 100}

// run is 20 s on a machine whose speed wanders between runs and between seconds,
// and which stalls now and then.
func (t target) run(seed uint64) Folder {
	random := rand.New(rand.NewPCG(seed, 0))
	speed := math.Exp(0.02 * random.NormFloat64())
	var whole latency.Tally
	line := timeline.New()
	for at := range 20 {
		second := &latency.Second{At: time.Duration(at) * time.Second}
		calls, typical := &second.Calls[fabric.OpComplete], t.millis*speed*math.Exp(0.03*random.NormFloat64())
		stalled := random.IntN(20) == 0
		for i := range int(t.rate + math.Sqrt(t.rate)*random.NormFloat64()) {
			millis := typical * math.Exp(0.2*random.NormFloat64())
			if stalled && i%3 == 0 {
				millis += 500 * random.Float64()
			}
			calls.Response.Record(time.Duration(millis * float64(time.Millisecond)))
			calls.Outcomes[map[bool]fabric.Outcome{true: fabric.Unknown, false: fabric.OK}[random.Float64() < t.failing]]++
		}
		whole.Merge(&second.Tally)
		line.Observe(second)
	}
	calls := float64(whole.Answered() + whole.Errors())
	return Folder{Name: "run", settings: map[string]any{}, Result: &result.Result{
		Verdict: result.Pass, Latency: result.SummarizeCalls(&whole), Timeline: line.Points(),
		Report: check.Report{Invariants: []check.Invariant{{Name: "exclusive", Checked: 100}}},
		Load:   &result.Load{Seconds: 20, CallsPerSecond: calls / 20, CompletedPerSecond: float64(whole.Answered()) / 20, ErrorRate: float64(whole.Errors()) / calls},
	}}
}

func TestNoiseIsNoRegressionAndASlowdownIs(t *testing.T) {
	seeds := uint64(30)
	if testenv.Full() {
		seeds = 200
	}
	for candidate, worse := range map[target]string{
		usual:                                  "",
		{millis: 7, rate: 130}:                 "",
		{millis: 13, rate: 100}:                "complete p50",
		{millis: 10, rate: 70}:                 "tasks completed",
		{millis: 10, rate: 100, failing: 0.02}: "error rate",
	} {
		for seed := range seeds {
			baselines := []Folder{usual.run(1000 + seed), usual.run(2000 + seed), usual.run(3000 + seed)}
			for _, n := range []int{1, 3} {
				c := Runs(baselines[:n], candidate.run(seed), Defaults())
				if worse == "" && c.Verdict != result.Pass || worse != "" && (c.Verdict != result.Fail || !strings.Contains(c.Reasons[0], worse)) {
					t.Errorf("%+v against %d with seed %d: %v, %+v", candidate, n, seed, c.Verdict, c.Differences)
				}
			}
		}
	}
}

func TestWhatExcusesASlowdown(t *testing.T) {
	slow := target{millis: 13, rate: 100}
	lagging := slow.run(2)
	lagging.Load.StartLag = result.Summary{P50: 3, P99: 10}
	for name, c := range map[string]*Comparison{
		"baselines that disagree": Runs([]Folder{target{8, 100, 0}.run(1), target{12, 100, 0}.run(3)}, slow.run(2), Defaults()),
		"a larger minimum effect": Runs([]Folder{usual.run(1)}, slow.run(2), Options{MinEffect: 0.5}),
		"a larger least latency":  Runs([]Folder{usual.run(1)}, slow.run(2), Options{MinLatency: 10 * time.Millisecond, MinEffect: 0.15}),
		"the generator's own lag": Runs([]Folder{usual.run(1)}, lagging, Defaults()),
	} {
		if c.Verdict != result.Pass {
			t.Errorf("%s: %+v", name, c)
		}
	}
}

func TestNoiseThatCouldHideASlowdownIsOwnedUpTo(t *testing.T) {
	wandering := func(factor float64) *Comparison {
		candidate := usual.run(1)
		for i := range 10 {
			candidate.Timeline[i].P50 *= factor
			candidate.Timeline[i].P99 *= factor
		}
		return Runs([]Folder{usual.run(1)}, candidate, Defaults())
	}
	if c := wandering(1); c.Verdict != result.Pass || len(c.Warnings) > 0 {
		t.Errorf("no noise: %+v", c)
	}
	if c := wandering(1.3); c.Verdict != result.Pass || len(c.Warnings) != 1 {
		t.Errorf("some noise: %+v", c)
	}
	if c := wandering(10); c.Verdict != result.Inconclusive {
		t.Errorf("much noise: %+v", c)
	}
}

func TestVerdictsBeyondTheMeasures(t *testing.T) {
	for name, c := range map[string]struct {
		change func(baseline, candidate Folder)
		want   result.Verdict
	}{
		"a new violation":  {func(_, b Folder) { b.Invariants[0].Violations = 1 }, result.Fail},
		"an old violation": {func(a, b Folder) { a.Invariants[0].Violations, b.Invariants[0].Violations = 1, 2 }, result.Pass},
		"no longer tested": {func(_, b Folder) { b.Invariants[0].Checked = 0 }, result.Inconclusive},
		"inconclusive":     {func(_, b Folder) { b.Verdict = result.Inconclusive }, result.Inconclusive},
		"unfinished":       {func(a, _ Folder) { a.Run = &result.RunInfo{Unfinished: true} }, result.Inconclusive},
		"no measurements":  {func(_, b Folder) { b.Latency, b.Load, b.Timeline = nil, nil, nil }, result.Inconclusive},
		"no timeline":      {func(_, b Folder) { b.Timeline = nil }, result.Pass},
	} {
		baseline, candidate := usual.run(1), usual.run(1)
		c.change(baseline, candidate)
		if got := Runs([]Folder{baseline}, candidate, Defaults()); got.Verdict != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestOnlyADifferentLoadIsWarnedOf(t *testing.T) {
	folder := func(scenario string) Folder {
		dir := t.TempDir()
		for name, text := range map[string]string{result.FileName: `{"format": 1}`, scenarioFile: scenario} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		run, err := Read(dir)
		if err != nil {
			t.Fatal(err)
		}
		return run
	}
	baseline := folder("seed: 1\ntarget: {url: a}\nagents: 10\nmix: {finish: 1}\n")
	if got := scenarioWarning(baseline, folder("agents: 10\r\nseed: 2\r\ntarget: {url: b}\r\nmix:\r\n  finish: 1\r\n")); got != "" {
		t.Error(got)
	}
	if got := scenarioWarning(baseline, folder("agents: 20\nmix: {finish: 2}\nrate: 5\n")); !strings.HasSuffix(got, "in agents (10, then 20), mix, rate") {
		t.Error(got)
	}
}
