// Package capacity searches for the highest load that a target sustains. It
// reads the results of trials and writes the scenario of the next one. It starts
// nothing, and does not know how its findings are shown.
package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const (
	defaultPrecision = 0.05
	defaultConfirm   = 2
	// A step is measured for at least this many leases, and this long.
	fewestLeases = 3
	shortestStep = 5 * time.Second
	// A light step goes on until it has had enoughTasks for the default precision, but for no longer than this.
	enoughTasks = 600
	longestStep = 12 * time.Second
	// A sample has sampleLengths times the tasks, since all that follows rests on it.
	sampleLengths = 4
	longestSample = 24 * time.Second
	// settleLeases outlasts the wait for a task that a correct fabric still owes.
	settleLeases = 6
	// mostAttempts bounds the warm-up of a mix that hardly ever finishes a task.
	mostAttempts = 5
	// almostNoTasks stands in for a rate of 0, which in a phase means the scenario's own rate.
	almostNoTasks = 1e-9
)

// The phases of a trial.
const (
	warmUp   = "warm-up"
	ramping  = "ramp"
	measured = "measured"
	windDown = "wind-down"
)

var defaultThresholds = []scenario.Threshold{{Rule: "p99 < 0.25 leases"}, {Rule: "error_rate < 1%"}}

// plan is a search's settings, with their defaults filled in.
type plan struct {
	base *scenario.Scenario
	// granted is the lease that the target granted last, or zero before it has.
	granted    time.Duration
	byRate     bool
	thresholds []scenario.Threshold
	// first, least and most are loads, and so is goal unless it is zero.
	first, least, most, goal float64
	precision                float64
	confirm                  int
	// skipsBackoff says that base releases the tasks that the user's scenario fails.
	skipsBackoff bool
	// staged says that some trial has had the time to stage what its load left untested, so that no other need wait for that.
	staged bool
}

// New returns the search that a scenario describes.
func New(s *scenario.Scenario) series.Strategy { return newPlan(s) }

func newPlan(s *scenario.Scenario) *plan {
	settings := s.Capacity
	p := &plan{
		base: s, byRate: settings.Varied() == scenario.VaryRate, thresholds: thresholdsOf(s), goal: settings.Goal,
		precision: cmp.Or(settings.Precision, defaultPrecision), confirm: cmp.Or(settings.Confirm, defaultConfirm),
	}
	p.first, p.least, p.most = float64(s.Agents), float64(p.fewestAgents()), float64(p.mostAgents())
	if p.byRate {
		p.first, p.least, p.most = float64(s.Rate), scenario.LeastCapacityRate, p.round(p.most/p.agentsPerRate())
		if s.Rate <= 0 {
			p.first = cohort.LoadOf(s, p.lease()).SteadyRate(s.Agents, p.lease())
		}
	}
	p.most = max(min(p.most, cmp.Or(settings.Max, p.most)), p.least)
	p.first = p.within(min(p.round(p.first), cmp.Or(p.goal, p.most)))
	return p
}

// thresholdsOf leaves out floors on the rate, which a light step could never keep.
func thresholdsOf(s *scenario.Scenario) []scenario.Threshold {
	kept := slices.DeleteFunc(slices.Clone(s.Thresholds), func(t scenario.Threshold) bool {
		rule, err := t.Parse()
		return err == nil && rule.Measure == scenario.MeasureRate
	})
	if len(kept) == 0 {
		return defaultThresholds
	}
	return kept
}

func (p *plan) lease() time.Duration { return cmp.Or(p.granted, time.Duration(p.base.Lease)) }

func (p *plan) cohorts() int { return cmp.Or(p.base.Cohorts, p.base.Workers) }

func (p *plan) fewestAgents() int {
	if p.base.Races.Rate > 0 {
		return max(p.cohorts(), p.base.Races.Rivals)
	}
	return p.cohorts()
}

func (p *plan) mostAgents() int { return min(scenario.MaxAgents, p.cohorts()*history.MaxCohortAgents) }

// agentsPerRate is how many agents one task a second keeps half busy. A tenth of
// a lease is allowed for the calls of a task that takes no work.
func (p *plan) agentsPerRate() float64 {
	load := cohort.LoadOf(p.base, p.lease())
	load.Poll = p.lease() / 10
	return 1 / load.SteadyRate(1, p.lease())
}

// round gives whole agents, or a rate of three figures.
func (p *plan) round(load float64) float64 {
	if !p.byRate {
		return math.Round(load)
	}
	return result.Rounded(load, 3)
}

// unit is the least that rounding leaves between a load and the next.
func (p *plan) unit(load float64) float64 {
	if !p.byRate {
		return 1
	}
	return math.Pow(10, math.Floor(math.Log10(load))-2)
}

func (p *plan) above(load float64) float64     { return p.round(load + p.unit(load)) }
func (p *plan) below(load float64) float64     { return p.round(load - p.unit(load)) }
func (p *plan) roundDown(load float64) float64 { return p.round(load - 0.499*p.unit(load)) }

func (p *plan) within(load float64) float64 { return min(max(load, p.least), p.most) }

func (p *plan) loadOf(trial *scenario.Scenario) float64 {
	if p.byRate {
		return float64(trial.Rate)
	}
	return float64(trial.Agents)
}

// words gives a load its unit.
func (p *plan) words(load float64) string {
	switch {
	case p.byRate:
		return humanize.Commaf(load) + " tasks a second"
	case load == 1:
		return "1 agent"
	}
	return humanize.Commaf(load) + " agents"
}

// scaled returns the agents and the rate that make up a load.
func (p *plan) scaled(load float64) (int, scenario.Rate) {
	s := p.base
	switch {
	case p.byRate:
		// Too few agents would be the limit themselves.
		return max(s.Agents, min(int(math.Ceil(load*p.agentsPerRate())), p.mostAgents())), scenario.Rate(load)
	case s.Rate > 0:
		return int(load), s.Rate * scenario.Rate(load/float64(s.Agents))
	}
	return int(load), s.Rate
}

// tasksAt returns the tasks a second that a load asks for; zero if it is not paced.
func (p *plan) tasksAt(load float64, lease time.Duration) float64 {
	s := *p.base
	s.Agents, s.Rate = p.scaled(load)
	s.Phases = nil
	return cohort.LoadOf(&s, lease).Phases[0].ScheduledRate()
}

// trial returns a scenario of phases that go up to a load. Its number varies the
// seed, so that a repeat is a second opinion.
func (p *plan) trial(load float64, number int, phases []scenario.Phase) *scenario.Scenario {
	s := p.base.Clone()
	s.Name, s.Seed = p.words(load), s.Seed+uint64(number)
	s.Capacity, s.FailFast, s.Settle.Quick = scenario.Capacity{}, true, s.Settle.Quick || p.staged
	// A step must not depend on how soon a library's consumer is replaced.
	s.Faults = slices.DeleteFunc(s.Faults, func(f scenario.Fault) bool { return s.Target.IsLibrary() && f.Process == faults.Consumer })
	s.Agents, s.Rate = p.scaled(load)
	s.Phases, s.Duration = phases, scenario.Span{}
	for _, phase := range s.Phases {
		s.Duration.Leases += phase.Duration.Leases
	}
	// A target that outlives the trial is drained in full, or the next trial would meet its tasks.
	if startsAfresh := s.Target.IsReference(); startsAfresh && s.Settle.Deadline == (scenario.Span{}) {
		s.Settle.Deadline = scenario.Span{Leases: settleLeases}
	}
	return s
}

// step returns the trial that measures a load for a length of time.
func (p *plan) step(load float64, number int, length time.Duration) *scenario.Scenario {
	s := p.trial(load, number, []scenario.Phase{
		{Name: warmUp, Duration: p.span(p.warmUp())},
		{Name: measured, Duration: p.span(length)},
		// A load that just stopped would complete every task at once, and spoil the percentiles.
		{Name: windDown, Duration: p.span(max(p.base.Work.Of(p.lease()), time.Second)), Agents: 1, Rate: almostNoTasks},
	})
	s.Thresholds = p.stepThresholds(s.Duration.Of(p.lease()))
	return s
}

// span is in leases, so that the first trial follows a target that grants another length.
func (p *plan) span(length time.Duration) scenario.Span {
	return scenario.Span{Leases: math.Ceil(float64(length)/float64(p.lease())*100) / 100}
}

// warmUp lasts until the slowest tasks have been through. Only then do tasks come out as fast as they go in.
func (p *plan) warmUp() time.Duration {
	mix, work, attempts := p.base.Mix, p.base.Work.Of(p.lease()), 1.0
	if finishing := mix.Finish + mix.FinishLate; finishing > 0 {
		attempts = min(1+(mix.Release+mix.Abandon+mix.Disconnect+mix.Zombie+float64(max(mix.Fail, 0)))/finishing, mostAttempts)
	}
	length := time.Duration(attempts * float64(max(work*3/2, work+p.lease(), p.base.Poll.Of(p.lease()))))
	if mix.Abandon+mix.Disconnect+mix.Zombie > 0 {
		// A few tasks lapse twice, and without their calls the load is a percent or two short.
		length += p.lease()
	}
	return length
}

// briefly is for how long a step of the search measures a load.
func (p *plan) briefly(load float64, longest time.Duration) time.Duration {
	length := max(fewestLeases*p.lease(), shortestStep)
	enough := enoughTasks * (defaultPrecision / p.precision) * (defaultPrecision / p.precision)
	if tasks := p.tasksAt(load, p.lease()); tasks > 0 {
		length = max(length, time.Duration(min(enough/tasks, longest.Seconds()))*time.Second)
	}
	return length
}

// inFull is for how long the answer must hold.
func (p *plan) inFull() time.Duration { return p.base.Duration.Of(p.lease()) }

// fully is for how long a full trial measures a load: never for less than a probe would.
func (p *plan) fully(load float64) time.Duration {
	return max(p.briefly(load, longestStep), p.inFull())
}

func (p *plan) profile() string {
	s, pace := p.base, "tasks enough to keep half the agents busy"
	switch {
	case p.byRate:
		pace = fmt.Sprintf("%d agents, or as many more as are half busy", s.Agents)
	case s.Rate == scenario.MaxRate:
		pace = "tasks as fast as they are finished"
	case s.Rate > 0:
		pace = fmt.Sprintf("%v tasks a second for every %d agents", scenario.Rate(result.Rounded(float64(s.Rate), 4)), s.Agents)
	}
	if p.skipsBackoff {
		pace += ", and a release for each fail, since the backoff outlasts a trial"
	}
	return fmt.Sprintf("work %v, heartbeat every %v, idle poll every %v, payload %s, %s",
		s.Work, s.Heartbeat, s.Poll, humanize.Bytes(uint64(s.Payload)), pace)
}

func (p *plan) rules() []string {
	var rules []string
	for _, threshold := range p.thresholds {
		if threshold.Window != (scenario.Span{}) {
			threshold.Rule += " in every " + threshold.Window.String()
		}
		rules = append(rules, threshold.Rule)
	}
	return append(rules, "no violation", "the tasks asked for are completed", "the backlog does not grow", "the target is not saturated")
}
