package model

import (
	"maps"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

const maxAgentTimes = 1 << 16

// AgentTimes holds a time for each agent. When it is full, the older half
// becomes one time that counts for everybody.
type AgentTimes struct {
	Each map[history.AgentID]time.Duration
	// Everybody is the least time of any agent, and Latest the greatest.
	Everybody, Latest time.Duration
}

func newAgentTimes() AgentTimes {
	return AgentTimes{Everybody: Never, Latest: Never}
}

// of returns an agent's time; zero stands for whoever has the latest.
func (a *AgentTimes) of(agent history.AgentID) time.Duration {
	if agent == 0 {
		return a.Latest
	}
	if at, known := a.Each[agent]; known {
		return max(at, a.Everybody)
	}
	return a.Everybody
}

func (a *AgentTimes) raise(agent history.AgentID, at time.Duration) {
	a.Latest = max(a.Latest, at)
	if agent == 0 {
		a.Everybody = max(a.Everybody, at)
		return
	}
	if a.Each == nil {
		a.Each = map[history.AgentID]time.Duration{}
	}
	a.Each[agent] = max(a.of(agent), at)
	if len(a.Each) > maxAgentTimes {
		a.Everybody = max(a.Everybody, slices.Sorted(maps.Values(a.Each))[maxAgentTimes/2])
		maps.DeleteFunc(a.Each, func(_ history.AgentID, at time.Duration) bool { return at <= a.Everybody })
	}
}
