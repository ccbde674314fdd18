package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/internal/result"
)

// callFlow sets the calls that a load brings against those that the target can answer.
//
// Agents that wait for answers poll less, so a target that is a few percent
// overloaded can keep every other rule for minutes. Both figures here are counted
// where they are steady: the first under a light load, and the second under too much.
type callFlow struct {
	*plan
	// ceiling is the calls a second that the target answered while others queued, or zero.
	ceiling, spread float64
	stretches       []stretch
	// mostPrompt is the most calls a second of a step that held, and did not end in a queue.
	mostPrompt float64
	// perTask is the calls of a task, less the polls that its holder leaves out, and
	// calm the median latency in milliseconds. Both are known only if sampled.
	perTask, calm float64
	sampled       bool
}

// A sample is taken at sampleShare of the guess, and counts if it used no more than lightShare of the ceiling.
const sampleShare, lightShare = 0.75, 0.88

// countError is how far a step's calls a second may be off by chance.
const countError = 0.01

func (p *plan) measureCalls(steps []step) callFlow {
	f, quickest := callFlow{plan: p}, math.Inf(1)
	for _, s := range steps {
		for _, point := range s.trial.Result.Timeline {
			if answered(point) > 0 && point.Phase != windDown {
				quickest = min(quickest, point.P50)
			}
		}
	}
	var free []result.Point
	best, beforeQueueing := 0.0, 0.0
	for _, s := range steps {
		var points []result.Point
		free, points = s.split(func(point result.Point) bool {
			return f.waits(point, quickest) || point.ErrorsPerSecond >= point.CallsPerSecond/50
		})
		if s.Outcome == result.StepRamp {
			beforeQueueing = max(beforeQueueing, meanOf(free[max(len(free)-2*fewestQueued, 0):], answered))
			points = beforeThrashing(shallow(points, 2*quickest+result.Millis(f.shallowWait())))
		}
		queued := stretch{step: &s}
		for _, point := range points {
			if queued.counts = append(queued.counts, answered(point)); s.Outcome == result.StepRamp {
				queued.loads = append(queued.loads, p.loadAt(&s, point.At))
			}
		}
		if f.stretches = append(f.stretches, queued); s.Outcome == result.StepHeld {
			if best = max(best, s.CallsPerSecond); len(points) < fewestQueued {
				f.mostPrompt = max(f.mostPrompt, s.CallsPerSecond)
			}
		}
	}
	if f.ceiling, f.spread = ceilingOf(f.stretches, f.mostPrompt); f.ceiling == 0 {
		return f
	}
	// A target that collapses in overload gets through more before it does.
	most := max(f.ceiling, best)
	for _, s := range f.stretches {
		if len(s.counts) >= fewestQueued {
			most = max(most, stat.Mean(s.counts, nil))
		}
	}
	light := slices.DeleteFunc(slices.Clone(steps), func(s step) bool {
		return s.Outcome != result.StepHeld || s.CallsPerSecond > lightShare*most
	})
	if f.sampled = len(light) > 0; f.sampled {
		f.calm = slices.MinFunc(light, func(a, b step) int { return cmp.Compare(a.P50, b.P50) }).P50
	}
	var calls, tasks float64
	for _, s := range light {
		// A step may also have few calls because the target was slow at the time.
		if !f.queued(&s) {
			calls, tasks = calls+(s.CallsPerSecond-f.polls(s.Load))*s.seconds, tasks+s.Asked*s.seconds
			f.perTask = calls / tasks
		}
	}
	if last := &steps[len(steps)-1]; f.sampled {
		f.keepToOverload()
	} else if last.Outcome == result.StepRamp {
		f.guessPerTask(last, free)
	}
	if surely := best / (1 + countError); f.ceiling < surely && surely < f.ceiling*(1+p.precision/2) {
		// The target answers a little more at its limit than beyond it. If it answers far more, this ceiling is refuted.
		f.ceiling = surely
	}
	if beforeQueueing > f.ceiling*(1+p.precision) {
		// The target collapses, so its ceiling is what it recovers from. That errs low, however its seconds vary.
		f.spread = min(f.spread, p.leastMargin()/sureErrors)
	}
	return f
}

// keepToOverload takes the ceiling again, without the seconds in which calls queued under a
// load that it covers. Those show only what was asked, and would pull it down to that.
func (f *callFlow) keepToOverload() {
	stretches := slices.Clone(f.stretches)
	for before := 0.0; f.ceiling > before; {
		for i := range stretches {
			s := &stretches[i]
			for len(s.loads) > fewestQueued && f.demand(s.loads[0]) <= f.ceiling {
				s.counts, s.loads = s.counts[1:], s.loads[1:]
			}
			// A step that fell short although its load is covered says that the target is unsteady.
			if demand := f.demand(s.Load); demand <= f.ceiling && stat.Mean(s.counts, nil)*(1+countError) >= demand {
				s.counts, s.loads = nil, nil
			}
		}
		before = f.ceiling
		if ceiling, spread := ceilingOf(stretches, f.mostPrompt); ceiling > 0 {
			f.ceiling, f.spread = ceiling, spread
		}
	}
}

// shallowWait is a wait for answers under which idle agents poll so much less that the load is about 5% short.
func (p *plan) shallowWait() time.Duration { return p.base.Poll.Of(p.lease()) / 6 }

// shallow returns a ramp's queued points until its median latency passed a limit, if those are enough to count.
// Deeper in overload the calls are another mix, with fewer polls.
func shallow(queued []result.Point, limit float64) []result.Point {
	if end := slices.IndexFunc(queued, func(point result.Point) bool { return point.P50 > limit }); end >= 2*fewestQueued {
		return queued[:end]
	}
	return queued
}

// beforeThrashing returns the first half of a ramp's queued points, if the target got
// through much less in the second. A ramp is soon far deeper in overload than any step.
func beforeThrashing(queued []result.Point) []result.Point {
	const muchLess = 0.9
	if half := max(len(queued)/2, fewestQueued); half < len(queued) && meanOf(queued[half:], answered) < muchLess*meanOf(queued[:half], answered) {
		return queued[:half]
	}
	return queued
}

// guessPerTask goes by the points of a ramp before its calls queued.
func (f *callFlow) guessPerTask(ramp *step, free []result.Point) {
	work := f.base.Work.Of(f.lease()).Seconds()
	// Without a second to count them in, a task is a create, a claim, a complete and its heartbeats.
	f.perTask = 3 + work/f.base.Heartbeat.Of(f.lease()).Seconds() - work/f.base.Poll.Of(f.lease()).Seconds()
	var calls, tasks float64
	for _, point := range free {
		if load := f.loadAt(ramp, point.At); point.Phase == ramping {
			calls, tasks = calls+answered(point)-f.polls(load), tasks+f.tasksAt(load, f.lease())
			f.perTask = calls / tasks
		}
	}
}

// polls is what a load's agents would poll in a second if all were idle.
func (f *callFlow) polls(load float64) float64 {
	agents, _ := f.scaled(load)
	return float64(agents) / f.base.Poll.Of(f.lease()).Seconds()
}

// demand is the calls a second that a load brings while answers are prompt.
func (f *callFlow) demand(load float64) float64 {
	return f.polls(load) + f.perTask*f.tasksAt(load, f.lease())
}

// queued reports whether a step's median latency was clearly above that of a light load.
func (f *callFlow) queued(s *step) bool {
	return s.P50 > 1.25*f.calm+result.Millis(f.base.Poll.Of(f.lease())/200)
}

// ceilings returns what the target answered in each trial where it clearly could not keep up.
func (f *callFlow) ceilings() (ceilings []float64) {
	for _, s := range f.stretches {
		if len(s.counts) >= 2*fewestQueued && f.sampled && stat.Mean(s.counts, nil)*(1+2*countError) < f.demand(s.Load) {
			ceilings = append(ceilings, stat.Mean(s.counts, nil))
		}
	}
	return ceilings
}

func (f *callFlow) needsSample() bool { return f.ceiling > 0 && !f.sampled }

// roughLimit needs no sample. It is zero if calls never queued.
func (f *callFlow) roughLimit() float64 {
	if f.ceiling == 0 {
		return 0
	}
	return f.loadBringing(f.ceiling, f.demand)
}

func (f *callFlow) estimate() estimate {
	limit := f.roughLimit()
	// Calls queue under any load near the limit. What was answered is a ceiling only where more was asked.
	if !f.sampled || !slices.ContainsFunc(f.stretches, func(s stretch) bool {
		return len(s.counts) >= fewestQueued && cmp.Or(s.applied, s.Load) > limit*(1+2*countError)
	}) {
		return estimate{}
	}
	return estimate{load: limit, spread: f.spread, basis: "the calls that the target answered in a second", saturation: func(s *step) string {
		if !f.queued(s) || s.CallsPerSecond > f.ceiling*(1+2*countError) {
			return ""
		}
		return f.shortfall(s, f.ceiling)
	}}
}

// starvation describes a step whose calls queued, and fell well short of what its load brings, over
// all of it or at its end. That needs no ceiling, which an unsteady target does not have.
func (f *callFlow) starvation(s *step) string {
	if !f.sampled {
		return ""
	}
	demand := f.demand(s.Load)
	if f.queued(s) && s.P50 >= 2*f.calm && demand >= s.CallsPerSecond*(1+defaultPrecision) {
		return f.shortfall(s, s.CallsPerSecond)
	}
	ending, seconds := s.ending()
	prompt := func(point result.Point) bool { return !f.waits(point, f.calm) }
	// A fault may be what made them queue.
	if answers := meanOf(ending, answered); len(f.base.Faults) == 0 && !slices.ContainsFunc(ending, prompt) && (demand-answers)*seconds > tolerated(demand*seconds) {
		return f.shortfall(s, answers)
	}
	return ""
}

// waits reports whether a point's median latency is clearly above that of prompt answers, in milliseconds.
func (p *plan) waits(point result.Point, prompt float64) bool {
	return point.P50 >= 2*prompt+result.Millis(p.lease()/100)
}

func (f *callFlow) shortfall(s *step, answered float64) string {
	return fmt.Sprintf("the load brings %s calls a second, and they queued: the target answers %s", figure(f.demand(s.Load)), figure(answered))
}

// worstLimit is the load that brings the fewest calls that any trial got through while they queued. It is infinite if that is not known.
func (f *callFlow) worstLimit() float64 {
	ceilings := f.ceilings()
	if len(ceilings) == 0 {
		return math.Inf(1)
	}
	return f.loadBringing(slices.Min(ceilings), f.demand)
}
