package capacity

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
)

// flow sets the calls that a load brings against those that the target can answer.
//
// Agents that wait for answers poll less, so a target that is a few percent
// overloaded can keep every other rule for minutes. Both figures here are counted
// where they are steady: the first under a light load, and the second under too much.
type flow struct {
	*plan
	granted time.Duration
	// ceiling is the calls a second that the target answered while others queued, and
	// best the most that a step got. Either may be zero.
	ceiling, best float64
	// rough says that only a ramp has shown the ceiling.
	rough bool
	// perTask is the calls of a task, less the polls that its holder leaves out, and
	// calm the median latency in milliseconds. Both are known only if sampled.
	perTask, calm float64
	sampled       bool
}

const (
	// A sample is taken at sampleShare of the guess, and counts if it used no more
	// than lightShare of the ceiling.
	sampleShare, lightShare = 0.75, 0.88
	// fewestQueued is how many seconds of the steps give a ceiling by themselves.
	fewestQueued = 4
	// ceilingError is how far a step may exceed the ceiling by chance.
	ceilingError = 0.015
)

func answered(point result.Point) float64 { return point.CallsPerSecond - point.ErrorsPerSecond }

func meanOf(points []result.Point, read func(result.Point) float64) float64 {
	sum, seconds := 0.0, 0.0
	for _, point := range points {
		sum, seconds = sum+read(point)*point.Seconds, seconds+point.Seconds
	}
	return sum / max(seconds, 1)
}

// quickest is the least median latency of any second.
func quickest(steps ...step) float64 {
	least := math.Inf(1)
	for _, s := range steps {
		for _, point := range s.trial.Result.Timeline {
			if answered(point) > 0 && point.Phase != windDown {
				least = min(least, point.P50)
			}
		}
	}
	return least
}

// split returns a trial's points before calls began to queue for good, and from then on.
func (s *step) split(quickest float64) (free, queued []result.Point) {
	points := s.points
	if len(points) > 0 && points[len(points)-1] == s.trial.Result.Timeline[len(s.trial.Result.Timeline)-1] {
		// A run's last point also has the calls that ended after it.
		points = points[:len(points)-1]
	}
	from := len(points)
	for ; from > 0; from-- {
		if point := points[from-1]; point.P50 < 2*quickest+result.Millis(s.lease()/100) && point.ErrorsPerSecond < point.CallsPerSecond/50 {
			break
		}
	}
	if len(points)-from < 2 {
		return points[:from], nil
	}
	return points[:from], points[from:]
}

// paced reports whether a step's calls follow from its load.
func (p *plan) paced(s *step) bool {
	_, creates := s.trial.Result.Latency["create"]
	return creates && !p.base.Target.IsLibrary() && p.tasksAt(s.Load, s.lease()) > 0
}

func (p *plan) measureFlow(steps []step) flow {
	f := flow{plan: p}
	steps = slices.DeleteFunc(slices.Clone(steps), func(s step) bool {
		return !p.paced(&s) || s.Outcome == result.StepVoid || s.Outcome == result.StepSilent || s.Outcome == result.StepGenerator
	})
	var inRamps, inSteps []result.Point
	for _, s := range steps {
		_, points := s.split(quickest(steps...))
		if f.granted = s.lease(); s.Outcome == result.StepRamp {
			inRamps = append(inRamps, points...)
		} else {
			inSteps = append(inSteps, points...)
		}
		if s.Outcome == result.StepHeld {
			f.best = max(f.best, s.CallsPerSecond)
		}
	}
	// A ramp ends deep in overload, where a target may answer fewer calls than at its limit.
	f.ceiling, f.rough = meanOf(inSteps, answered), len(inSteps) == 0
	if f.rough || len(inSteps) < fewestQueued && len(inRamps) > 0 {
		f.ceiling = meanOf(slices.Concat(inSteps, inRamps), answered)
	}
	var calls, tasks float64
	for _, s := range steps {
		if s.Outcome == result.StepHeld && f.ceiling > 0 && s.CallsPerSecond <= lightShare*max(f.ceiling, f.best) {
			calls, tasks = calls+(s.CallsPerSecond-f.polls(s.Load))*s.seconds, tasks+s.Asked*s.seconds
			f.perTask, f.calm, f.sampled = calls/tasks, max(f.calm, s.P50), true
		}
	}
	return f
}

// polls is what a load's agents would poll in a second if all were idle.
func (f *flow) polls(load float64) float64 {
	agents, _ := f.scaled(load)
	return float64(agents) / f.base.Poll.Of(f.granted).Seconds()
}

// demand is the calls a second that a load brings while answers are prompt.
func (f *flow) demand(load float64) float64 {
	return f.polls(load) + f.perTask*f.tasksAt(load, f.granted)
}

func (f *flow) needsSample() bool { return f.ceiling > 0 && !f.sampled }

// known reports whether the ceiling stands. A target may answer more below overload than in it.
func (f *flow) known() bool { return f.sampled && f.best <= f.ceiling*(1+ceilingError) }

func (f *flow) exceededBy(load float64) bool { return f.known() && f.demand(load) > f.ceiling }

// limit returns the load whose demand meets the ceiling, or zero.
func (f *flow) limit() float64 {
	if !f.known() {
		return 0
	}
	const perDoubling = 1024
	at := func(index int) float64 { return f.least * math.Exp2(float64(index)/perDoubling) }
	return at(sort.Search(int(math.Log2(f.most/f.least)*perDoubling)+1, func(index int) bool { return f.demand(at(index)) > f.ceiling }))
}

// review fails a step that held only because queueing kept its agents from asking for more.
func (f *flow) review(s step) step {
	queued := s.P50 > 1.25*f.calm+result.Millis(f.base.Poll.Of(f.granted)/200)
	if s.Outcome != result.StepHeld || !f.sampled || !queued {
		return s
	}
	most, allowed := f.ceiling, f.ceiling
	if !f.known() {
		// A step's own count of calls is all there is to go by, and varies with its tasks.
		most, allowed = f.best, f.best*(1+max(ceilingError, 0.5/math.Sqrt(s.Asked*s.seconds)))
	}
	if demand := f.demand(s.Load); demand > allowed {
		s.Outcome = result.StepSaturated
		s.Detail = fmt.Sprintf("the load brings %s calls a second, and they queued: the target answers %s", figure(demand), figure(most))
		s.blame()
	}
	return s
}

// roughLimit is the limit going by a ramp alone, or zero if calls never queued.
func (p *plan) roughLimit(s *step) float64 {
	free, queued := s.split(quickest(*s))
	if !p.paced(s) || queued == nil {
		return 0
	}
	f := flow{plan: p, granted: s.lease(), ceiling: meanOf(queued, answered), sampled: true}
	work := p.base.Work.Of(f.granted).Seconds()
	// Without a second to count them in, a task is a create, a claim, a complete and its heartbeats.
	f.perTask = 3 + work/p.base.Heartbeat.Of(f.granted).Seconds() - work/p.base.Poll.Of(f.granted).Seconds()
	var calls, tasks float64
	for _, point := range free {
		if load := p.loadAt(s, point.At); point.Phase == ramping {
			calls, tasks = calls+answered(point)-f.polls(load), tasks+p.tasksAt(load, f.granted)
			f.perTask = calls / tasks
		}
	}
	return f.limit()
}
