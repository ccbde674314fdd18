package capacity

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// longBackoff is in leases. A trial's warm-up covers a shorter one.
const longBackoff = 2

// allowingForBackoff returns the plan to go by. Where a failed task would not be back
// within a trial, agents release it instead. That is the load of the long run, in which
// as many retries come due as tasks fail, and no trial has to wait for them to settle.
func (p *plan) allowingForBackoff(trials []series.Trial) *plan {
	promised, lease, fails := p.backoff(trials)
	if !fails || promised.LongestBackoff() <= longBackoff*lease || p.base.Target.IsLibrary() {
		return p
	}
	changed := *p
	s := p.base.Clone()
	if s.Rate == 0 {
		// The usual rate follows the mix, and must stay as it was.
		s.Rate = scenario.Rate(cohort.LoadOf(s, lease).SteadyRate(s.Agents, lease))
	}
	s.Mix = s.Mix.WithoutFails()
	changed.base, changed.skipsBackoff = s, true
	return &changed
}

// backoff returns what the first trial to fail a task found, or else what the scenario declares.
func (p *plan) backoff(trials []series.Trial) (promised fabric.Guarantees, lease time.Duration, fails bool) {
	if index := slices.IndexFunc(trials, func(trial series.Trial) bool { return trial.Result.Latency[fabric.OpFail.String()].Count > 0 }); index >= 0 {
		return trials[index].Result.Guarantees, grantedIn(trials[index]), true
	}
	for key, value := range p.base.Target.Guarantees {
		// A scenario that has been loaded has no guarantee that does not parse.
		_ = promised.Set(key, value)
	}
	// The driver may know a limit that the scenario leaves out.
	promised.MaxBackoff = max(promised.MaxBackoff, time.Nanosecond)
	return promised, p.lease(), p.base.Mix.Fail != 0 || p.base.Mix.Poison != 0
}
