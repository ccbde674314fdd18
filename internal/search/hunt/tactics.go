package hunt

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// tactic is one way of changing a scenario so that a kind of bug is likelier to show.
type tactic struct {
	name  string
	apply func(*scenario.Scenario)
}

// tactics are listed with the likeliest to find something first.
type tactics struct{ mixes, races, faults []tactic }

// trialLeases lets a lease be renewed, lapse, be reclaimed and lapse again.
const trialLeases = 4

// asTrial returns the scenario as a trial, without its races and faults.
func asTrial(base *scenario.Scenario) *scenario.Scenario {
	s := base.Clone()
	s.Duration, s.FailFast = scenario.Span{Leases: trialLeases}, true
	s.Phases, s.Faults, s.Races, s.Capacity = nil, nil, scenario.Races{}, scenario.Capacity{}
	// Speed says nothing in a short trial among races and faults.
	s.Thresholds = slices.DeleteFunc(s.Thresholds, func(t scenario.Threshold) bool { return hazardOf(t) == "" })
	if len(s.Thresholds) == 0 {
		s.Thresholds = nil
	}
	return s
}

// hazardOf returns the hazard that a threshold limits, if it limits one.
func hazardOf(threshold scenario.Threshold) string {
	// A scenario that has been loaded has no rule that does not parse.
	rule, _ := threshold.Parse()
	return rule.Hazard
}

func tacticsFor(base *scenario.Scenario) tactics {
	if base.Target.IsLibrary() {
		return libraryTactics(base)
	}
	return tactics{
		mixes: []tactic{{"lapses", favourLapses}, {"renewals", favourRenewals}, {"backlog", buildBacklog}},
		races: raceTactics(base), faults: faultTactics(base),
	}
}

// libraryTactics cannot time a library's own claims, so very short jobs stand in for races.
func libraryTactics(base *scenario.Scenario) tactics {
	// Jobs need some time to outlast their lease, or to spend their attempts.
	longer := func(s *scenario.Scenario, mix scenario.Mix) {
		reweigh(s, mix)
		s.Duration = scenario.Span{Leases: 2 * trialLeases}
	}
	return tactics{
		mixes: []tactic{
			{"long jobs", func(s *scenario.Scenario) { longer(s, scenario.Mix{Finish: 2, FinishLate: 1}) }},
			{"failures", func(s *scenario.Scenario) {
				if longer(s, scenario.Mix{Finish: 1}); s.Mix.Poison != 0 {
					s.Work = scenario.Span{Leases: 0.1}
				}
			}},
		},
		races: []tactic{{"short jobs", func(s *scenario.Scenario) {
			reweigh(s, scenario.Mix{Finish: 1})
			s.Work, s.Poll = scenario.Span{Leases: 0.02}, scenario.Span{Leases: 0.02}
		}}},
		faults: faultTactics(base),
	}
}

// reweigh changes the behaviours, and keeps the features that the scenario uses.
func reweigh(s *scenario.Scenario, mix scenario.Mix) {
	kept := s.Mix.Uses()
	for i, use := range mix.Uses() {
		*use.Amount = *kept[i].Amount
	}
	if mix.Fail > 0 {
		// A weight means nothing beside other weights.
		mix.Fail = agents.Auto
	}
	s.Mix = mix
}

func favourLapses(s *scenario.Scenario) {
	reweigh(s, scenario.Mix{Finish: 8, Abandon: 3, Disconnect: 1, Zombie: 4, Release: 2, Reclaim: 2, Audit: 6})
}

func favourRenewals(s *scenario.Scenario) {
	reweigh(s, scenario.Mix{Finish: 10, FinishLate: 4, Audit: 4})
	s.Work = scenario.Span{Leases: 1.25}
}

// buildBacklog leaves the tasks to fewer agents, so that claims have a choice.
func buildBacklog(s *scenario.Scenario) {
	if load := cohort.LoadOf(s, time.Duration(s.Lease)).Phases[0]; s.Rate == 0 {
		s.Rate = scenario.Rate(rounded(load.ScheduledRate()))
	}
	s.Agents = max(s.Agents/4, fewestAgents(s))
	reweigh(s, scenario.Mix{Finish: 10, Release: 2, Audit: 10})
}

// fewestAgents is the least that a scenario's other settings allow.
func fewestAgents(s *scenario.Scenario) int {
	return min(max(2, s.Cohorts, s.Workers, s.Races.Rivals), s.Agents)
}

// Unless the scenario has races of its own, a trial starts one for each agent in
// each lease, up to a rate that a small target can take.
const (
	fastestRaces = 40
	usualRivals  = 4
)

func raceTactics(base *scenario.Scenario) []tactic {
	all := base.Races
	if all.Rate == 0 {
		all = scenario.Races{
			Rate:   rounded(min(float64(base.Agents)/time.Duration(base.Lease).Seconds(), fastestRaces)),
			Rivals: usualRivals, Ambush: 4, Stampede: 1, ReleaseClaim: 1, InvalidateComplete: 1, AdmitClaim: 1,
		}
	}
	with := func(races scenario.Races) func(*scenario.Scenario) {
		return func(s *scenario.Scenario) {
			races.Rate, races.Rivals = all.Rate, min(all.Rivals, s.Agents)
			s.Races = races
		}
	}
	return []tactic{
		{"races", with(all)},
		{"ambushes", with(scenario.Races{Ambush: 1})},
		{"collisions", with(scenario.Races{Stampede: 1, ReleaseClaim: 1, InvalidateComplete: 1, AdmitClaim: 1})},
	}
}
