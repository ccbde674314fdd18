package hunt

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/search"
)

// searching tries each tactic alone and then mixes them, until a trial fails or
// the budget is spent.
type searching struct {
	*Strategy
	tactics tactics
	watch   stopwatch
	trials  []search.Trial
	found   *finding
}

// finding is the failure that the rest of the hunt goes after.
type finding struct {
	search.Trial
	name  string
	count uint64
}

// mostSearches bounds the run folder, which keeps every trial.
const mostSearches = 2000

func (s *searching) plan() []*scenario.Scenario {
	if !s.watch.hasRoom(s.budget) || len(s.trials) >= mostSearches {
		return nil
	}
	round := make([]*scenario.Scenario, s.width)
	for i := range round {
		round[i] = s.trial(len(s.trials) + i)
	}
	return round
}

// learn goes after the round's commonest failure, which is the easiest to
// reproduce, from the trial that had the most of it.
func (s *searching) learn(round []search.Trial) {
	s.watch.add(round)
	s.trials = append(s.trials, round...)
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
	trial := slices.MaxFunc(round, func(a, b search.Trial) int { return cmp.Compare(failures(a)[name], failures(b)[name]) })
	s.found = &finding{trial, name, failures(trial)[name]}
}

// Trials grow longer as a hunt goes on, for the bugs that need time, and so that
// a long hunt does not take thousands of them.
const (
	trialsPerGrowth = 20
	mostGrowth      = 50
)

func (s *searching) trial(number int) *scenario.Scenario {
	random := rand.New(rand.NewPCG(s.base.Seed, uint64(number)))
	trial := shorten(s.base)
	trial.Seed = 1 + random.Uint64N(1e9)
	var names []string
	for _, t := range s.tactics.choose(number, random) {
		t.apply(trial)
		names = append(names, t.name)
	}
	trial.Name = strings.Join(names, " + ")
	stretch(trial, float64(min(1+number/trialsPerGrowth, mostGrowth)))
	return trial
}

// choose returns a trial's tactics. Each has a trial to itself first, with the
// kinds taking turns so that a short hunt sees some of each.
func (t tactics) choose(number int, random *rand.Rand) []tactic {
	usual := tactic{"the scenario's mix", func(*scenario.Scenario) {}}
	firstFault := min(len(t.faults), 1)
	alone := slices.Concat(t.races[:1], t.mixes, t.faults[:firstFault], t.races[1:], []tactic{usual}, t.faults[firstFault:])
	if number < len(alone) {
		return alone[number : number+1]
	}
	mixes := append(slices.Clone(t.mixes), usual)
	chosen := []tactic{mixes[random.IntN(len(mixes))]}
	for _, kind := range [][]tactic{t.races, t.faults} {
		if len(kind) > 0 && random.IntN(3) > 0 {
			chosen = append(chosen, kind[random.IntN(len(kind))])
		}
	}
	return chosen
}
