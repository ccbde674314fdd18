package cohort

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// ballast spaces out the collections of a fast load, each of which makes calls
// start late. A higher GOGC would also multiply the memory of many slow agents.
func ballast(load agents.Load, cohorts int) []byte {
	const bytes, fastRate = 64 << 20, 500
	if !slices.ContainsFunc(load.Phases, func(p agents.Phase) bool { return p.Floods() || p.Rate >= fastRate }) {
		return nil
	}
	return make([]byte, bytes/cohorts)
}

// LoadOf translates a scenario for the agents, under the lease really granted.
func LoadOf(s *scenario.Scenario, lease time.Duration) agents.Load {
	load := agents.Load{
		Work: s.Work.Of(lease), Heartbeat: s.Heartbeat.Of(lease), Poll: s.Poll.Of(lease),
		Timeout: time.Duration(s.Timeout), Payload: int(s.Payload),
		Mix: s.Mix, Races: s.Races, SettlesQuickly: s.Settle.Quick,
	}
	phases := s.Phases
	if len(phases) == 0 {
		phases = []scenario.Phase{{Duration: s.Duration}}
	}
	var written time.Duration
	for _, phase := range phases {
		written += phase.Duration.Of(lease)
	}
	scale := float64(s.Duration.Of(lease)) / float64(written)
	for _, given := range phases {
		phase := agents.Phase{Name: given.Name, Agents: cmp.Or(given.Agents, s.Agents), Ramp: given.Ramp}
		phase.Duration = time.Duration(float64(given.Duration.Of(lease)) * scale).Round(time.Microsecond)
		phase.Rate = cmp.Or(given.Rate, s.Rate, agents.Rate(load.SteadyRate(phase.Agents, lease)))
		load.Phases = append(load.Phases, phase)
	}
	return load
}
