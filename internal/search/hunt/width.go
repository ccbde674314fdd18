package hunt

import (
	"math"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// The limits of a round.
const (
	widestRound  = 5
	agentsAtOnce = 200
)

// widthFor is 1 unless every trial starts a target of its own.
func widthFor(s *scenario.Scenario) int {
	if !s.Target.IsReference() || s.Rate == scenario.MaxRate {
		return 1
	}
	return min(max(agentsAtOnce/s.Agents, 1), widestRound)
}

// The machine is crowded when the median claim takes more than the first share of
// a lease, and calm when it takes less than the second.
const crowded, calm = 0.03, 0.005

// widthAfter narrows the rounds while their trials starve each other of CPU.
// Starved trials miss their faults, and find what a run on its own would not.
func (s *Strategy) widthAfter(round []series.Trial) int {
	quickest := math.Inf(1)
	for _, trial := range round {
		if claims := trial.Result.Latency[fabric.OpClaimNext.String()].Service; claims.Count > 0 {
			quickest = min(quickest, claims.P50)
		}
	}
	waited := quickest - result.Millis(time.Duration(s.base.Target.Reference.ServiceTime))
	switch share := waited / result.Millis(time.Duration(s.base.Lease)); {
	case share > crowded:
		return max(s.width/2, 1)
	case share < calm:
		return min(s.width+1, widthFor(s.base))
	}
	return s.width
}
