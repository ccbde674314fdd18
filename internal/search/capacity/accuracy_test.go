package capacity

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/configs"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/dev/testqueue"
	"github.com/leasesoak/leasesoak/internal/judge/gate"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

type shape testqueue.Shape

// soak runs real agents against the server in virtual time, and says how long that took.
func soak(t *testing.T, s *testqueue.Queue, tried *scenario.Scenario) (found *result.Result, took time.Duration) {
	lease := time.Duration(tried.Lease)
	thresholds, err := gate.New(tried.Thresholds, lease)
	if err != nil {
		t.Fatal(err)
	}
	course, total := timeline.New(), latency.Tally{}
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
	found.Run, found.Load = &result.RunInfo{Lease: lease.Seconds()}, &result.Load{Pickup: result.Summarize(total.Pickup)}
	found.Latency, found.Timeline, found.Thresholds = result.SummarizeCalls(&total), course.Points(), thresholds.Results()
	found.Decide()
	return found, took
}

// truth is the most load that the server really takes.
func (sh shape) truth(t *testing.T, base *scenario.Scenario) float64 {
	// A server that is both uneven and quick to shed fails too many calls before all of it is used.
	if len(base.Thresholds) > 0 || sh.Uneven && sh.Sheds {
		return sh.truthByThresholds(t, base)
	}
	return sh.fullUse(t, base)
}

// fullUse is the load that would use all of the server. It comes from the server's own
// count of the work that ten minutes of a known load bring, with no call kept waiting.
func (sh shape) fullUse(t *testing.T, base *scenario.Scenario) float64 {
	const length = 10 * time.Minute
	p, roomy := newPlan(base), testqueue.New(testqueue.Shape{Slots: 64, Service: sh.Service, Uneven: sh.Uneven, CheapPolls: sh.CheapPolls, Backoff: min(sh.Backoff, ms)}, 1)
	// How long a retry waits makes no difference to the work of the long run.
	load := p.round(p.first / p.tasksAt(p.first, p.lease()) * 30)
	soak(t, roomy, p.trial(load, 1000, []scenario.Phase{{Duration: p.span(length)}}))
	if sh.Grants > 0 {
		return load * sh.Grants * length.Seconds() / float64(roomy.Granted)
	}
	return load * float64(sh.Slots) * float64(length) / float64(roomy.Busy)
}

// thresholdUser returns a function that runs a load, with a new seed each time, and says how much of the thresholds it used.
func (sh shape) thresholdUser(t *testing.T, p *plan) func(load float64, length time.Duration) float64 {
	seed := uint64(1000)
	return func(load float64, length time.Duration) float64 {
		seed++
		tried := p.step(p.round(load), int(seed), length)
		tried.Thresholds = p.thresholds
		found, _ := soak(t, testqueue.New(testqueue.Shape(sh), seed), tried)
		return p.thresholdUse(&step{trial: series.Trial{Scenario: tried, Result: found}}).share
	}
}

// leastScatter is the standard deviation, as a share of the load, of one trial that takes a search's whole
// time beside the truth, and is read with the slope of many. It is the peer of a search, which knows neither.
func (sh shape) leastScatter(t *testing.T, p *plan, truth float64) float64 {
	const trials = 20
	used := sh.thresholdUser(t, p)
	var loads, shares []float64
	for number := range trials {
		load := p.round(truth * []float64{0.975, 1.025}[number%2])
		loads, shares = append(loads, math.Log(load)), append(shares, math.Log(used(load, usualTime)))
	}
	slope, variance := fitLine(loads, shares)
	return math.Sqrt(variance) / slope
}

// truthByThresholds bisects roughly, and then interpolates between trials of half an hour on
// either side. The pass or failure of a trial of ten minutes near the limit would be a percent off.
func (sh shape) truthByThresholds(t *testing.T, base *scenario.Scenario) float64 {
	p := newPlan(base)
	used := sh.thresholdUser(t, p)
	most := sh.fullUse(t, base)
	from, to := most/2, most
	for to > 1.025*from {
		if load := math.Sqrt(from * to); used(load, time.Minute) < 1 {
			from = load
		} else {
			to = load
		}
	}
	truth := math.Sqrt(from * to)
	for _, length := range []time.Duration{5 * time.Minute, 30 * time.Minute} {
		from, to = p.round(truth/1.02), p.round(truth*1.02)
		under, over := math.Log(used(from, length)), math.Log(used(to, length))
		truth = from * math.Pow(to/from, under/(under-over))
	}
	return min(truth, most)
}

// betweenTrials is about what a real run takes to end one trial and start the next.
const betweenTrials = time.Second

type searched struct {
	*result.Result
	// from and to are the first bracket.
	from, to        float64
	bracketed, took time.Duration
	rounds          [][]series.Trial
	plan            *plan
}

// slowness multiplies the service time at some moment of a trial, which began at some moment of the search.
type slowness func(began, since time.Duration) float64

// search runs a whole search. Slowness may be nil.
func (sh shape) search(t *testing.T, base *scenario.Scenario, slowness slowness) (s searched) {
	var rounds [][]series.Trial
	for next := New(base).Next(nil); len(next) > 0; next = New(base).Next(rounds) {
		tried := parse(t, next[0].YAML())
		server := testqueue.New(testqueue.Shape(sh), tried.Seed)
		if slowness != nil {
			var began time.Time
			server.Slowness = func() float64 {
				began = cmp.Or(began, time.Now())
				return slowness(s.took, time.Since(began))
			}
		}
		found, took := soak(t, server, tried)
		found.Run.Started = time.Unix(0, 0).Add(s.took)
		rounds = append(rounds, []series.Trial{{Folder: fmt.Sprint("trials/", len(rounds)), Scenario: tried, Result: found}})
		if s.took += took + betweenTrials; s.from == 0 || s.to == 0 {
			s.from, s.to = newPlan(base).replay(rounds).bracket()
			s.bracketed = s.took
		}
	}
	var err error
	s.rounds, s.plan = rounds, newPlan(base)
	if s.Result, err = New(base).Conclude("out", rounds, false); err != nil {
		t.Fatal(err)
	}
	if reported := s.Capacity.Sustained; reported != nil {
		if agents, _ := s.plan.scaled(s.answer()); reported.Agents.Value != float64(agents) {
			t.Errorf("it reports %+v agents for an answer of %v", reported.Agents, s.answer())
		}
	}
	return s
}

const ms = time.Millisecond

// starter is the load of the scenarios that init writes.
const starter = "agents: 200\nlease: 2s\nduration: 30s\n"

type target struct {
	name, scenario string
	shape
}

// inTheRamp has a server be so much slower in the first trial alone.
func inTheRamp(factor float64) slowness {
	return func(began, _ time.Duration) float64 {
		if began == 0 {
			return factor
		}
		return 1
	}
}

// A real server's speed in a steep ramp is not what it has under a steady load.
func TestAMisleadingRampDoesNotMoveTheAnswer(t *testing.T) {
	t.Parallel()
	base, server := parse(t, []byte(starter)), shape{Slots: 4, Service: 6 * ms, Thrashes: true}
	truth := server.truth(t, base)
	for _, factor := range []float64{1.25, 0.9} {
		found := server.search(t, base, inTheRamp(factor))
		share := found.answer() / truth
		t.Logf("after a ramp %v times as slow: %.3f in %.0f s", factor, share, found.took.Seconds())
		if share < 0.95 || share > 1 || found.Capacity.Unsure != "" || found.took > 3*time.Minute {
			t.Errorf("%q: %+v", found.Reasons, found.Capacity.Steps)
		}
		if foretold := newPlan(base).Forecast(nil).Left; found.took > foretold+10*time.Second {
			t.Errorf("it took %v, and was to take %v", found.took, foretold)
		}
	}
}

// This server sheds too few calls to fail a load that is 3% too much.
func TestASampleComesBeforeTheAnswerThoughTimeIsShort(t *testing.T) {
	t.Parallel()
	base, server := parse(t, []byte(starter)), shape{Slots: 2, Service: 2 * ms, Sheds: true}
	var rounds [][]series.Trial
	for number, load := range []float64{368, 397, 429} {
		tried := parse(t, newPlan(base).step(load, number, 6*time.Second).YAML())
		found, _ := soak(t, testqueue.New(testqueue.Shape(server), 1), tried)
		rounds = append(rounds, []series.Trial{{Folder: fmt.Sprint(number), Scenario: tried, Result: found}})
	}
	l := newPlan(parse(t, []byte(starter+"capacity: {within: 145s}\n"))).replay(rounds)
	if load, _ := l.nextLoad(); load == 0 || load > lightShare*368 {
		t.Errorf("next is %v", load)
	}
}

func builtIn() string {
	text, _ := configs.Scenario("capacity")
	return string(text)
}

// answer is the load that the search gave as the capacity.
func (s searched) answer() float64 { return s.plan.replay(s.rounds).answer().load }

// expectUnderTheTruth searches with each seed, and also has the answer meet a lower bound.
func (c target) expectUnderTheTruth(t *testing.T, seeds []uint64, closeEnough func(share float64, found searched) bool) {
	t.Parallel()
	base := parse(t, []byte(c.scenario))
	truth := c.truth(t, base)
	for _, base.Seed = range seeds {
		found := c.search(t, base, nil)
		share := found.answer() / truth
		t.Logf("%.3f of %.0f, in %d trials and %.0f s; after %.0f s, %.2f to %.2f. %s",
			share, truth, len(found.Capacity.Steps), found.took.Seconds(), found.bracketed.Seconds(), found.from/truth, found.to/truth, found.Capacity.Unsure)
		if found.Verdict != result.Pass || share > 1 || !closeEnough(share, found) || found.took > 3*time.Minute {
			t.Errorf("%q: %+v", found.Reasons, found.Capacity.Steps)
		}
		if found.bracketed > time.Minute || found.from > truth || found.to < truth {
			t.Error("the first bracket is late or wrong")
		}
	}
}

func TestTheAnswerIsJustUnderTheTruth(t *testing.T) {
	targets := []target{
		{"small", builtIn(), shape{Slots: 4, Service: 20 * ms}},
		{"under the first step", starter, shape{Slots: 4, Service: 10 * ms}},
		{"long backoff", starter + "target: {guarantees: {backoff: 1m}}\n", shape{Slots: 2, Service: 2 * ms, Backoff: time.Minute}},
		{"by rate", builtIn() + "capacity: {vary: rate}\n", shape{Slots: 5, Service: 10 * ms}},
		{"large", starter, shape{Slots: 4, Service: ms}},
		{"many slow slots", builtIn(), shape{Slots: 50, Service: 100 * ms}},
		{"uneven", starter, shape{Slots: 2, Service: ms, Uneven: true}},
		{"cheap polls", starter, shape{Slots: 2, Service: 2 * ms, CheapPolls: true}},
		{"thrashing", builtIn(), shape{Slots: 4, Service: 4 * ms, Thrashes: true}},
		{"shedding", starter, shape{Slots: 2, Service: ms, Sheds: true}},
		{"tight threshold", starter + "thresholds: [p99 < 25ms]\n", shape{Slots: 2, Service: 2 * ms, Uneven: true}},
		{"few grants", starter, shape{Slots: 16, Service: ms, Grants: 300}},
	}
	seeds := []uint64{1, 101, 201}
	if !testenv.Full() {
		targets, seeds = targets[:3], seeds[:1]
	}
	for _, c := range targets {
		t.Run(c.name, func(t *testing.T) {
			c.expectUnderTheTruth(t, seeds, func(share float64, _ searched) bool { return share >= 0.95 })
		})
	}
}

// drawTarget makes up a target whose limit is, by turns, on calls, on grants and on latency.
func drawTarget(number uint64) target {
	random := rand.New(rand.NewPCG(number, 3))
	between := func(least, most float64) float64 { return least * math.Pow(most/least, random.Float64()) }
	c := target{name: fmt.Sprint(number), scenario: []string{starter, builtIn()}[random.IntN(2)]}
	calls := between(300, 1200)
	c.Slots, c.Uneven = int(between(1, 17)), random.IntN(2) == 0
	c.Service = time.Duration(float64(c.Slots) / calls * float64(time.Second))
	switch number % 3 {
	case 0:
		c.CheapPolls, c.Thrashes, c.Sheds = random.IntN(3) == 0, random.IntN(3) == 0, random.IntN(3) == 0
	case 1:
		c.Slots, c.Service, c.Grants = 32, ms, calls/5
	case 2:
		// The limit is some way above what a call takes by itself at that percentile.
		percent := []float64{90, 95, 99}[random.IntN(3)]
		limit := -math.Log(1-percent/100) * (c.Service.Seconds() + between(3, 10)/calls)
		c.Uneven, c.scenario = true, c.scenario+fmt.Sprintf("thresholds: [p%v < %.1fms]\n", percent, 1000*limit)
	}
	return c
}

// Some of these are too noisy for three minutes to place their limit within 5%.
func TestADrawnTargetIsAnsweredJustUnderTheTruthOrCalledUnsure(t *testing.T) {
	testenv.OnlyInFull(t, "it takes minutes")
	for number := range uint64(12) {
		c := drawTarget(number)
		t.Run(c.name, func(t *testing.T) {
			t.Logf("%+v %v", c.shape, parse(t, []byte(c.scenario)).Thresholds)
			c.expectUnderTheTruth(t, []uint64{number + 1}, func(share float64, found searched) bool { return share >= 0.95 || found.Capacity.Unsure != "" })
		})
	}
}

// A percentile near its threshold varies too much for three minutes to place it every time.
func TestASearchUnderAThresholdIsSeldomFarFromTheTruth(t *testing.T) {
	testenv.OnlyInFull(t, "it takes minutes")
	var shares []float64
	for number := uint64(2); number < 24; number += 3 {
		c := drawTarget(number)
		base := parse(t, []byte(c.scenario))
		truth := c.truth(t, base)
		least := c.leastScatter(t, newPlan(base), truth)
		var answers, estimates, seconds []float64
		for seed := range uint64(20) {
			base.Seed = 100*seed + 1
			found := c.search(t, base, nil)
			answers, seconds = append(answers, found.answer()/truth), append(seconds, found.took.Seconds())
			estimates = append(estimates, found.plan.replay(found.rounds).lowest/truth)
		}
		slices.Sort(answers)
		mean, scatter := stat.MeanStdDev(estimates, nil)
		t.Logf("%v: the estimate is %.3f and scatters by %.1f%%, and a whole trial by %.1f%%; the answers are %.3f, in %.0f s",
			base.Thresholds, mean, 100*scatter, 100*least, answers, seconds)
		shares = append(shares, answers...)
	}
	if slices.Sort(shares); shares[len(shares)*97/100-1] > 1 || slices.Max(shares) > 1+defaultPrecision/2 {
		t.Errorf("too high: %.3f", shares)
	}
	if shares[len(shares)/4] < 1-defaultPrecision || shares[len(shares)/20] < 1-2*defaultPrecision {
		t.Errorf("too low: %.3f", shares)
	}
}

func TestALongStepEndsOnceItsQueueIsClear(t *testing.T) {
	base := parse(t, []byte(starter+"thresholds: [error_rate < 1%]\n"))
	for want, server := range map[result.Outcome]shape{result.StepSaturated: {Slots: 4, Service: 10 * ms}, result.StepBacklog: {Slots: 16, Service: ms, Grants: 80}} {
		found := server.search(t, base, nil)
		if len(found.Thresholds) != 1 {
			t.Errorf("the report has thresholds that the scenario does not: %+v", found.Thresholds)
		}
		l := newPlan(base).replay(found.rounds)
		for share, want := range map[float64]result.Outcome{1: result.StepHeld, 1.25: want} {
			tried := parse(t, l.stepWithSigns(l.round(share*found.answer()), 30*time.Second).YAML())
			ran, _ := soak(t, testqueue.New(testqueue.Shape(server), 1), tried)
			if s := l.judge(series.Trial{Scenario: tried, Result: ran}); s.Outcome != want || (s.seconds < 20) != s.overloaded() {
				t.Errorf("at %v times the answer, after %v s: %s, want %s: %s", share, s.seconds, s.Outcome, want, s.Detail)
			}
		}
	}
}

func TestOneSlowSpellDoesNotEndALongStep(t *testing.T) {
	base, server := parse(t, []byte(starter+"thresholds: [error_rate < 1%]\n")), shape{Slots: 4, Service: 10 * ms}
	found := server.search(t, base, nil)
	l := newPlan(base).replay(found.rounds)
	tried, slowed := parse(t, l.stepWithSigns(l.round(found.answer()/2), 3*time.Minute).YAML()), testqueue.New(testqueue.Shape(server), 1)
	var began time.Time
	slowed.Slowness = func() float64 {
		if began = cmp.Or(began, time.Now()); time.Since(began)/(20*time.Second) == 3 {
			return 2.5
		}
		return 1
	}
	ran, _ := soak(t, slowed, tried)
	if s := l.judge(series.Trial{Scenario: tried, Result: ran}); s.Outcome != result.StepHeld || s.P99 < 200 {
		t.Errorf("%s, with a p99 of %v ms: %s", s.Outcome, s.P99, s.Detail)
	}
}

// These are the last seconds of a ramp against PostgreSQL, which sustained 4,200 calls a second.
func TestARampIsNotReadFromDeepInOverload(t *testing.T) {
	points := func(counts ...float64) (points []result.Point) {
		for _, count := range counts {
			points = append(points, result.Point{Seconds: 1, CallsPerSecond: count})
		}
		return points
	}
	if got := meanOf(beforeThrashing(points(4822, 3642, 3002, 2853, 3831)), answered); !near(got, 4200, 0.02) {
		t.Errorf("a target that thrashes is taken to answer %v", got)
	}
	if got := beforeThrashing(points(4300, 4250, 4100, 4150, 4200)); len(got) != 5 {
		t.Errorf("of a steady target's seconds, only %d count", len(got))
	}
}

func TestACeilingAfterACollapseGetsNoAllowanceForError(t *testing.T) {
	p := newPlan(parse(t, []byte(starter)))
	for before, collapsed := range map[float64]bool{3600: false, 4400: true} {
		found := new(result.Result)
		for at, count := range []float64{before, before, before, before, 3259, 2964, 3827, 3928, 3817, 3922, 0} {
			found.Timeline = append(found.Timeline, result.Point{At: float64(at), Seconds: 1, CallsPerSecond: count, P50: float64(1 + at/4*100)})
		}
		ramp := step{Step: result.Step{Outcome: result.StepRamp}, trial: series.Trial{Scenario: p.ramp(1500, gentle, 0), Result: found}}
		if flow := p.measureCalls([]step{ramp}); flow.ceiling == 0 || (sureErrors*flow.spread <= p.leastMargin()) != collapsed {
			t.Errorf("after %v calls a second, the ceiling is %v with a spread of %v", before, flow.ceiling, flow.spread)
		}
	}
}

// wandering returns a slowness that moves between 1 and its worst, at random times about so far apart.
func wandering(seed uint64, worst float64, apart time.Duration) slowness {
	random := rand.New(rand.NewPCG(seed, 4))
	var until time.Duration
	var factor float64
	return func(began, since time.Duration) float64 {
		for began+since >= until {
			until, factor = until+time.Duration(random.ExpFloat64()*float64(apart)), 1+random.Float64()*(worst-1)
		}
		return factor
	}
}

func TestAnUnsteadyTargetIsAnsweredInTime(t *testing.T) {
	t.Run("by half", func(t *testing.T) { shape{Slots: 4, Service: 5 * ms}.expectUnsteady(t, 1.5, 15*time.Second) })
	t.Run("by a fifth, and thrashing", func(t *testing.T) {
		shape{Slots: 4, Service: 4 * ms, Thrashes: true}.expectUnsteady(t, 1.2, 5*time.Second)
	})
}

// expectUnsteady wants an answer between the capacity at the best of times and nearly that at the worst.
func (sh shape) expectUnsteady(t *testing.T, worst float64, apart time.Duration) {
	base, seeds := parse(t, []byte(starter)), uint64(1)
	if testenv.Full() {
		seeds = 12
	}
	best := sh.truth(t, base)
	for seed := range seeds {
		base.Seed = 100*seed + 1
		found := sh.search(t, base, wandering(seed, worst, apart))
		c := found.Capacity
		t.Logf("%.2f of the best, in %d trials and %.0f s: %s", found.answer()/best, len(c.Steps), found.took.Seconds(), c.Unsure)
		if c.Sustained == nil || found.took > 3*time.Minute || found.answer() > best || found.answer() < 0.9*best/worst {
			t.Errorf("%q: %+v", found.Reasons, c.Steps)
			continue
		}
		if measured := slices.DeleteFunc(found.Timeline, func(point result.Point) bool { return point.Phase != measured }); len(measured) < 30 {
			t.Errorf("the answer held for only %d seconds", len(measured))
		}
		if wide := c.Sustained.Agents.High > 1.05*c.Sustained.Agents.Low; wide != strings.Contains(strings.Join(found.Reasons, " "), "--within") {
			t.Errorf("%+v: %q", c.Sustained.Agents, found.Reasons)
		}
	}
}
