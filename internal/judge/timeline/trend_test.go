package timeline

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// noisyRun multiplies every measure by shape, which takes the share of the run
// that has passed, and adds noise, stalls and a garbage collector's sawtooth.
func noisyRun(seed uint64, seconds int, shape func(float64) float64, agents func(float64) int) *Timeline {
	random, line := rand.New(rand.NewPCG(seed, 0)), New()
	period := 2 + random.IntN(seconds/10)
	for at := range seconds {
		passed := float64(at) / float64(seconds)
		noisy := shape(passed) * math.Exp(0.1*random.NormFloat64())
		if random.IntN(15) == 0 {
			noisy *= 20
		}
		s := secondOf(at, 1, time.Duration(noisy*float64(10*time.Millisecond)))
		s.Agents, s.Backlog = agents(passed), int(100*noisy)
		s.TargetMemory = uint64(100e6*shape(passed) + 30e6*float64(at%period)/float64(period))
		line.Observe(s)
	}
	return line
}

func TestTrends(t *testing.T) {
	constant := func(float64) int { return 10 }
	seeds := uint64(10)
	if testenv.Full() {
		seeds = 200
	}
	for name, c := range map[string]struct {
		shape   func(float64) float64
		agents  func(float64) int
		lengths []int
		growing bool
	}{
		"steady":        {func(float64) float64 { return 1 }, constant, []int{60, 3000}, false},
		"warming up":    {func(x float64) float64 { return 3 - 2*math.Exp(-10*x) }, constant, []int{60, 3000}, false},
		"one step":      {func(x float64) float64 { return 1 + 3*math.Floor(x+0.4) }, constant, []int{60, 3000}, false},
		"slow sawtooth": {func(x float64) float64 { return 1 + math.Mod(2.5*x+0.5, 1) }, constant, []int{60, 3000}, false},
		"rising load":   {func(x float64) float64 { return 1 + 5*x }, func(x float64) int { return int(100 * x) }, []int{60, 3000}, false},
		"leak":          {func(x float64) float64 { return 1 + 5*x }, constant, []int{240, 3000}, true},
		"late leak":     {func(x float64) float64 { return 1 + 200*max(x-0.65, 0) }, constant, []int{3000}, true},
	} {
		for _, seconds := range c.lengths {
			for seed := range seeds {
				trends := noisyRun(seed, seconds, c.shape, c.agents).Trends()
				for _, trend := range trends {
					// A point's mean backlog and p99 carry every stall in it, which can hide growth.
					mustTell := !c.growing || trend.Name == "median latency" || trend.Name == "target memory"
					if len(trends) != 4 || mustTell && trend.Growing != c.growing {
						t.Errorf("%s for %ds with seed %d: %+v", name, seconds, seed, trend)
					}
				}
			}
		}
	}
}

func TestAMinuteShowsCleanGrowthAndTwentySecondsDoNot(t *testing.T) {
	line := New()
	for at := range 60 {
		s := secondOf(at, 1, time.Duration(1+at)*time.Millisecond)
		s.Backlog, s.TargetMemory = 5*at, uint64(50e6+at*1e6)
		line.Observe(s)
		for _, trend := range line.Trends() {
			if at == 20 && (trend.Growing || !strings.Contains(trend.Detail, "too short")) || at == 59 && !trend.Growing {
				t.Errorf("after %ds: %+v", at, trend)
			}
		}
	}
}
