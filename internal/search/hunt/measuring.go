package hunt

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// measuring runs a reproducer ten times, and a larger one if that misses twice.
// Any failure is a hit: a run stops at its first, before the hunted one may show.
type measuring struct {
	*Strategy
	// repros are the smallest first, and current is the one being measured.
	repros  []repro
	current int
	watch   stopwatch
}

// repro is a scenario and how it fared.
type repro struct {
	scenario   *scenario.Scenario
	runs, hits int
	// failedOn names what its runs failed on.
	failedOn []string
}

const (
	measuredRuns  = 10
	allowedMisses = 1
	// A reproducer lasts long enough to expect this many failures. That costs
	// little, because it stops at the first.
	expectedFailures = 8
	fewestFaults     = 3
	// The first fallback is this much longer, and the rest are uncut scenarios.
	fallbackGrowth    = 3
	shortestMeasuring = 4 * time.Minute
)

func newMeasuring(strategy *Strategy, found finding, smallest sample) *measuring {
	// A count that got a scenario chosen is likely to be a lucky one.
	margin := math.Ceil(expectedFailures / max(float64(smallest.count)-1, 1))
	if len(smallest.scenario.Faults) > 0 {
		// However many they are, the failures of one fault are one chance.
		margin = max(margin, fewestFaults)
	}
	lengthened := func(s *scenario.Scenario, factor float64) repro {
		s = s.Clone()
		s.Name, s.FailFast, s.OnViolation = "repro", true, nil
		stretch(s, factor)
		return repro{scenario: s}
	}
	repros := []repro{lengthened(smallest.scenario, margin), lengthened(smallest.scenario, margin*fallbackGrowth)}
	// The trial that failed the most may have owed that to a moment's stall.
	for _, other := range found.others {
		repros = append(repros, lengthened(other, fallbackGrowth))
	}
	repros = append(repros, lengthened(found.Scenario, max(margin*(fallbackGrowth+1), expectedFailures)))
	return &measuring{Strategy: strategy, repros: repros}
}

func (m *measuring) plan() []*scenario.Scenario {
	if !m.watch.hasRoom(max(2*m.budget, shortestMeasuring)) {
		return nil
	}
	r := m.repros[m.current]
	round := make([]*scenario.Scenario, min(m.width, measuredRuns-r.runs))
	for i := range round {
		round[i] = r.scenario.Clone()
	}
	return round
}

func (m *measuring) learn(round []series.Trial) {
	m.watch.add(round)
	r := &m.repros[m.current]
	for _, trial := range round {
		r.runs++
		if failed := failures(trial); len(failed) > 0 {
			r.hits++
			r.failedOn = slices.AppendSeq(r.failedOn, maps.Keys(failed))
		}
	}
	slices.Sort(r.failedOn)
	r.failedOn = slices.Compact(r.failedOn)
	switch misses, last := r.runs-r.hits, len(m.repros)-1; {
	case misses <= allowedMisses:
	case misses > r.hits && m.current == 0:
		// It lacks more than time, so its longer copy is passed over.
		m.current += 2
	default:
		m.current = min(m.current+1, last)
	}
}

// best returns the reproducer likeliest to fail on its next run, by the rule of
// succession, so that one lucky run does not beat eight of ten.
func (m *measuring) best() repro {
	chance := func(r repro) float64 { return float64(r.hits+1) / float64(r.runs+2) }
	best := m.repros[0]
	for _, r := range m.repros[1:] {
		if r.runs > 0 && chance(r) > chance(best) {
			best = r
		}
	}
	return best
}
