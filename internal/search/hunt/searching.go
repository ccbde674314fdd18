package hunt

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// searching tries each tactic alone and then mixes them, until a trial fails or
// the budget is spent.
type searching struct {
	*Strategy
	tactics tactics
	// again and untried are the tactics that wait for a trial to themselves.
	again, untried []tactic
	elapsed        stopwatch
	trials         []series.Trial
	found          *finding
}

func newSearching(strategy *Strategy) *searching {
	all := tacticsFor(strategy.base)
	return &searching{Strategy: strategy, tactics: all, untried: all.inTurn()}
}

// finding is the failure that the rest of the hunt goes after.
type finding struct {
	series.Trial
	name  string
	count uint64
	// others are the scenarios that had the same failure in that round.
	others []*scenario.Scenario
}

// mostSearches bounds the run folder, which keeps every trial.
const mostSearches = 2000

func (s *searching) plan() []*scenario.Scenario {
	if !s.elapsed.hasRoom(s.budget) || len(s.trials) >= mostSearches {
		return nil
	}
	round := make([]*scenario.Scenario, s.width)
	for i := range round {
		round[i] = s.trial(i)
	}
	return round
}

// learn goes after the round's commonest failure, which is the easiest to
// reproduce, from the trial that had the most of it.
func (s *searching) learn(round []series.Trial) {
	s.elapsed.add(round)
	s.trials = append(s.trials, round...)
	s.requeue(round)
	totals := map[string]uint64{}
	for _, trial := range round {
		for name, count := range failures(trial) {
			totals[name] += count
		}
	}
	if len(totals) == 0 {
		return
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(totals)), func(a, b string) int { return cmp.Compare(totals[a], totals[b]) })
	trial := slices.MaxFunc(round, func(a, b series.Trial) int { return cmp.Compare(recurrences(a, name), recurrences(b, name)) })
	s.found = &finding{Trial: trial, name: name, count: recurrences(trial, name)}
	for _, other := range round {
		if other.Folder != trial.Folder && recurrences(other, name) > 0 {
			s.found.others = append(s.found.others, other.Scenario)
		}
	}
}

// requeue gives a second chance to each tactic whose first trial was inconclusive.
func (s *searching) requeue(round []series.Trial) {
	repeated := min(len(s.again), len(round))
	s.again = s.again[repeated:]
	for _, trial := range round[repeated:min(len(round), repeated+len(s.untried))] {
		if whyInconclusive(trial) != "" {
			s.again = append(s.again, s.untried[0])
		}
		s.untried = s.untried[1:]
	}
}

// Trials grow longer as a hunt goes on, for the bugs that need time, and so that
// a long hunt does not take thousands of them.
const (
	trialsPerGrowth = 20
	mostGrowth      = 50
)

// trial returns the scenario for a place in the next round.
func (s *searching) trial(place int) *scenario.Scenario {
	number := len(s.trials) + place
	random := rand.New(rand.NewPCG(s.base.Seed, uint64(number)))
	trial := asTrial(s.base)
	trial.Seed = 1 + random.Uint64N(1e9)
	chosen := s.tactics.combine(random)
	if waiting := slices.Concat(s.again, s.untried); place < len(waiting) {
		chosen = waiting[place : place+1]
	}
	var names []string
	for _, t := range chosen {
		t.apply(trial)
		names = append(names, t.name)
	}
	trial.Name = strings.Join(names, " + ")
	scaleDuration(trial, float64(min(1+number/trialsPerGrowth, mostGrowth)))
	return trial
}

// usual is the tactic that changes nothing.
var usual = tactic{"the scenario's mix", func(*scenario.Scenario) {}}

// inTurn lists every tactic, with the kinds taking turns so that a short hunt
// sees some of each.
func (t tactics) inTurn() []tactic {
	firstFault := min(len(t.faults), 1)
	return slices.Concat(t.races[:1], t.mixes, t.faults[:firstFault], t.races[1:], []tactic{usual}, t.faults[firstFault:])
}

// combine draws a mix, and most often races and a fault to go with it.
func (t tactics) combine(random *rand.Rand) []tactic {
	mixes := append(slices.Clone(t.mixes), usual)
	chosen := []tactic{mixes[random.IntN(len(mixes))]}
	for _, kind := range [][]tactic{t.races, t.faults} {
		if len(kind) > 0 && random.IntN(3) > 0 {
			chosen = append(chosen, kind[random.IntN(len(kind))])
		}
	}
	return chosen
}
