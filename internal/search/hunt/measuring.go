package hunt

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// measuring runs a reproducer ten times, and moves on to a larger one if two of
// those runs find nothing. Any failure counts as a hit, because a run stops at its
// first violation, which may come before the one that is being hunted.
type measuring struct {
	*Strategy
	// repros are the smallest first, and current is the one being measured.
	repros  []repro
	current int
	elapsed stopwatch
	// haste, if set, is the time after which a reproducer that has not missed is measured no further.
	haste time.Duration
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
	// The scenario was chosen for its count, so that count is probably above its average.
	margin := math.Ceil(expectedFailures / max(float64(smallest.count)-1, 1))
	if len(smallest.scenario.Faults) > 0 {
		// One fault tends to cause many failures or none, so it takes several faults.
		margin = max(margin, fewestFaults)
	}
	lengthened := func(s *scenario.Scenario, factor float64) repro {
		s = s.Clone()
		s.Name, s.FailFast, s.OnViolation, s.Settle.Deadline = "repro", true, nil, found.Scenario.Settle.Deadline
		scaleDuration(s, factor)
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
	if !m.elapsed.hasRoom(max(2*m.budget, shortestMeasuring)) {
		return nil
	}
	r := m.repros[m.current]
	if m.haste > 0 && r.runs > 0 && r.hits == r.runs && !m.elapsed.hasRoom(m.haste) {
		return nil
	}
	round := make([]*scenario.Scenario, min(m.width, measuredRuns-r.runs))
	for i := range round {
		round[i] = r.scenario.Clone()
	}
	return round
}

func (m *measuring) learn(round []series.Trial) {
	m.elapsed.add(round)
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
		// It misses so often that more time would not help, so its longer copy is skipped.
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
