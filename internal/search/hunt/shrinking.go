package hunt

import (
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// shrinking cuts a scenario down while its failure recurs.
//
// Its trials run to their end, and their failures are counted: one trial with
// many says more about how reliable a cut is than several that stop at the first.
// In a round of several trials, each makes the cuts of the one before it, and one more.
type shrinking struct {
	*Strategy
	failure  string
	smallest sample
	cuts     []cut
	elapsed  stopwatch
	limit    time.Duration
	tried    int
}

// sample is a scenario, and how often it failed in one trial.
type sample struct {
	scenario *scenario.Scenario
	count    uint64
}

const (
	// A cut is kept if its trial still has half as many failures as before. These
	// counts bound that: dropping a part takes at least recurring failures, halving
	// a size takes at least reliable, and plenty is always enough.
	recurring, reliable, plenty = 2, 4, 6
	mostShrinks                 = 25
	shortestShrinking           = time.Minute
)

func newShrinking(strategy *Strategy, found finding) *shrinking {
	start := found.Scenario.Clone()
	// The user's hook has run for the violation, and is not called for each copy.
	start.OnViolation = nil
	count := found.count
	if count < reliable {
		// A rare failure needs more time to tell a harmless cut from a fatal one.
		scaleDuration(start, 2)
		count *= 2
	}
	limit := max(strategy.budget/2, shortestShrinking)
	if widthFor(strategy.base) == 1 {
		limit *= 2
	}
	return &shrinking{Strategy: strategy, failure: found.name, smallest: sample{start, count}, cuts: cutsFor(start, found.Result), limit: limit}
}

// hurry gives shrinking half of the time that the hunt has left. Its trials run to their
// end, and so would outwait every call of unknown outcome unless their settling is cut short.
func (s *shrinking) hurry(left time.Duration, found *result.Result) {
	s.limit = min(s.limit, left/2)
	if settle := &s.smallest.scenario.Settle; found.Settling != nil && settle.Deadline == (scenario.Span{}) {
		settle.Deadline = scenario.Span{Fixed: time.Duration(math.Ceil(found.Settling.Seconds)) * time.Second, Leases: trialLeases}
	}
}

func (s *shrinking) plan() []*scenario.Scenario {
	if s.tried >= mostShrinks || !s.elapsed.hasRoom(s.limit) {
		return nil
	}
	round, _ := s.candidates()
	return round
}

// candidates returns the next scenarios to try, and the place in the list of each one's last cut.
func (s *shrinking) candidates() (round []*scenario.Scenario, lastCuts []int) {
	next := s.smallest.scenario.Clone()
	next.FailFast = false
	// The trial that found the failure stopped at once, so its count promises nothing.
	tooRareToHalve := s.tried > 0 && s.smallest.count <= reliable
	for place, c := range s.cuts {
		if len(round) < s.width && (!c.halves || !tooRareToHalve) && c.apply(next) {
			next.Name = c.name
			round, lastCuts = append(round, next.Clone()), append(lastCuts, place)
		}
	}
	return round, lastCuts
}

func (s *shrinking) learn(round []series.Trial) {
	_, lastCuts := s.candidates()
	s.elapsed.add(round)
	s.tried += len(round)

	round = round[:min(len(round), len(lastCuts))]
	kept, most := 0, s.smallest.count
	for i, trial := range round {
		count := recurrences(trial, s.failure)
		most = max(most, count)
		needed := min(max(most/2, recurring), plenty)
		if s.cuts[lastCuts[i]].halves {
			needed = max(needed, reliable)
		}
		if kept < i {
			// The trial before, with one cut fewer, failed too rarely. It takes twice the
			// failures to believe that it was only unlucky.
			needed *= 2
		}
		if count >= needed {
			kept, s.smallest = i+1, sample{trial.Scenario, count}
		}
	}
	if kept == len(round) {
		s.cuts = s.cuts[lastCuts[kept-1]+1:]
		return
	}
	// The trials after the first cut too many say nothing of their own cuts.
	tooFar := s.cuts[lastCuts[kept]].name
	s.cuts = slices.DeleteFunc(s.cuts[lastCuts[kept]:], func(c cut) bool { return c.name == tooFar })
}
