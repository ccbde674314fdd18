package capacity

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

const (
	mostRamps = 4
	// rampBack is the factor by which a ramp starts lower than one that began too high.
	rampBack = 4
	// guessError is the factor by which a ramp's guess may be off either way.
	guessError = 1.3
	// gentleStart is the share of an estimate from which a gentle ramp rises.
	gentleStart = 0.95
)

// slope is the factors by which a ramp's load rises, each over so many of the briefest steps.
type slope struct {
	// name opens that of its trials, which tells them apart.
	name    string
	factors []float64
	steps   time.Duration
}

// A steep ramp finds the limit roughly. It is soon deep in overload, and what it does to a target
// depends on how it got there. A gentle one then passes the limit slowly, as a steady load would meet it.
var (
	steep  = slope{"a ramp", []float64{2, 2, 2, 2, 2}, 1}
	gentle = slope{"a gentle ramp", []float64{1.12, 1.4, 1.4}, 2}
)

// ramp returns a trial whose load rises until something gives way. It is nil if there is no room to rise.
func (p *plan) ramp(from float64, rising slope, number int) *scenario.Scenario {
	if p.base.Target.IsLibrary() && !p.byRate {
		// A library's slots are fixed when its consumers start.
		return nil
	}
	var ramp *scenario.Scenario
	agents, rate := p.scaled(from)
	phases := []scenario.Phase{{Name: warmUp, Duration: p.span(p.warmUp()), Agents: agents, Rate: rate}}
	for load := from; load < p.most && len(phases) <= len(rising.factors); {
		load = p.within(max(p.round(rising.factors[len(phases)-1]*load), p.above(load)))
		agents, rate = p.scaled(load)
		phases = append(phases, scenario.Phase{Name: ramping, Duration: p.span(rising.steps * p.briefly(load, 0)), Agents: agents, Rate: rate, Ramp: true})
		longer := p.trial(load, number, slices.Clone(phases))
		// A run is refused if its peak could take too many files, though a ramp may never get there.
		if cohort.FilesFor(longer, fabric.Profile{Lease: p.lease(), ConnectionPerClient: true}, 1).Check() != nil {
			break
		}
		ramp = longer
		ramp.Name, ramp.Thresholds = rising.name+" from "+p.words(from), p.rampThresholds(p.tasksAt(load, p.lease()))
	}
	return ramp
}

// judgeRamp gives a ramp the load that it reached, and a guess at the limit.
func (p *plan) judgeRamp(s step) step {
	found := s.trial.Result
	s.Outcome, s.points = result.StepRamp, found.Timeline
	s.Load = p.loadAt(&s, 0)
	if len(s.points) > 0 {
		s.Load = p.loadAt(&s, s.points[len(s.points)-1].At+1.5)
	}
	s.Agents, _ = p.scaled(s.Load)
	gaveWay, stopped := first(found.Thresholds, result.Fail)
	switch {
	case violated(found):
		s.Outcome, s.Detail = result.StepViolated, found.Reasons[0]
		return s
	case found.Calls == 0 || len(s.points) == 0:
		s.Outcome, s.Detail = result.StepVoid, firstDoubt(found)
		return s
	case !stopped && found.Settling != nil:
		s.Detail = "the ramp reached " + p.words(s.Load) + ", and nothing gave way"
		s.rampAgain = s.Load
		return s
	}
	// The load went on rising while the window filled and was reported.
	s.applied = p.loadAt(&s, s.points[len(s.points)-1].At-p.window().Seconds())
	alone := p.countable([]step{s})
	calls := p.measureCalls(alone)
	counted := cmp.Or(calls.roughLimit(), p.estimateByTasks(alone).load)
	if start := p.loadAt(&s, 0); counted == 0 && s.Load == start && start > p.least {
		// It gave way at once, so the limit may be anywhere below.
		s.rampAgain = p.within(p.round(start / rampBack))
	} else {
		s.guess = p.within(p.round(min(s.applied, cmp.Or(counted, s.applied))))
	}
	if s.gaveWay = gaveWay.Rule + " failed"; !stopped {
		s.gaveWay = firstDoubt(found)
	}
	s.Detail = "the ramp reached " + p.words(s.Load) + ", and " + s.gaveWay
	return s
}

// loadAt returns a ramp's load after some seconds.
func (p *plan) loadAt(s *step, seconds float64) float64 {
	phase, _ := cohort.LoadOf(s.trial.Scenario, p.lease()).At(time.Duration(max(seconds, 0) * float64(time.Second)))
	switch rate := p.round(phase.ScheduledRate()); {
	case !p.byRate:
		return float64(phase.Agents)
	case rate < p.round(p.most):
		return rate
	}
	return p.most
}
