package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

const (
	// These are the shares of a step's tasks that may go missing, and pile up. A
	// step is allowed more where chance can account for it.
	mostMissing, mostPiledUp = 0.03, 0.01
	fewestTasks              = 3
	// busyGenerator is a mean over the trial, whose wind-down is nearly idle.
	busyGenerator = 0.75
)

// step is a trial, and what it says of its load.
type step struct {
	result.Step
	trial series.Trial
	// points are the timeline of the measured phase, and seconds their length.
	points  []result.Point
	seconds float64
	// guess is where a ramp puts the limit. If it cannot say, rampAgain is where the next is to start.
	guess, rampAgain float64
	// applied is the heaviest load of a stopped ramp whose effect was measured, and gaveWay says what stopped it.
	applied float64
	gaveWay string
}

func (p *plan) judge(trial series.Trial) step {
	s := step{trial: trial, Step: result.Step{Folder: trial.Folder, Load: p.loadOf(trial.Scenario), Agents: trial.Scenario.Agents}}
	if slices.ContainsFunc(trial.Scenario.Phases, func(phase scenario.Phase) bool { return phase.Name == ramping }) {
		return p.judgeRamp(s)
	}
	s.measure()
	s.Outcome, s.Detail = s.outcome(len(p.thresholds))
	if s.overloaded() {
		s.blame()
	}
	return s
}

// blame says so if what gave way may not be the target.
func (s *step) blame() {
	if excuse := s.generatorTrouble(); excuse != "" {
		s.Outcome, s.Detail = result.StepGenerator, excuse
	} else {
		s.Detail += s.poolTrouble()
	}
}

// Outcome says whether a trial's load held, or what gave way.
func (p *plan) Outcome(trial series.Trial) string {
	s := p.judge(trial)
	return cmp.Or(s.Detail, string(s.Outcome))
}

// overloaded reports whether the step counts against its load.
func (s *step) overloaded() bool {
	return !slices.Contains([]result.Outcome{result.StepHeld, result.StepVoid, result.StepViolated, result.StepRamp}, s.Outcome)
}

// planned is for how long the step was to be measured.
func (s *step) planned() (length time.Duration) {
	for _, phase := range s.trial.Scenario.Phases {
		if phase.Name == measured {
			length += phase.Duration.Of(s.lease())
		}
	}
	return length
}

// lease is the one that the target granted.
func (s *step) lease() time.Duration { return grantedIn(s.trial) }

func grantedIn(trial series.Trial) time.Duration {
	return time.Duration(trial.Result.Run.Lease * float64(time.Second))
}

func (s *step) measure() {
	found := s.trial.Result
	for _, point := range found.Timeline {
		if point.Phase == measured {
			s.points, s.seconds = append(s.points, point), s.seconds+point.Seconds
		}
	}
	for _, point := range s.points {
		share := point.Seconds / s.seconds
		s.TasksPerSecond += share * point.CompletedPerSecond
		s.CallsPerSecond += share * (point.CallsPerSecond - point.ErrorsPerSecond)
		s.P50 += share * point.P50
	}
	s.P99 = worstP99(found)
	// A target with a fixed list of items is asked for no tasks.
	if _, creates := found.Latency[fabric.OpCreate.String()]; creates {
		s.Asked = cohort.LoadOf(s.trial.Scenario, s.lease()).Phases[0].ScheduledRate()
	}
}

// ending returns the last quarter of the measured phase, or more if that is very short, and its length.
func (s *step) ending() (points []result.Point, seconds float64) {
	from := len(s.points)
	for from > 0 && seconds < max(s.seconds/4, shortestStep.Seconds()) {
		from--
		seconds += s.points[from].Seconds
	}
	return s.points[from:], seconds
}

// worstP99 passes over a kind of call that was made only a few times, as the trial began.
func worstP99(found *result.Result) (worst float64) {
	const fewestCalls = 10
	for _, calls := range found.Latency {
		if calls.Count >= fewestCalls {
			worst = max(worst, calls.P99)
		}
	}
	return worst
}

// outcome is told how many of the thresholds are the scenario's own.
func (s *step) outcome(own int) (result.Outcome, string) {
	found := s.trial.Result
	reason := found.Reasons[0]
	// Only a trial that was given up goes unsettled.
	givenUp := found.Settling == nil
	switch {
	case violated(found):
		return result.StepViolated, reason
	case givenUp && endsInErrors(found):
		return result.StepSilent, firstDoubt(found)
	case givenUp:
		return result.StepVoid, firstDoubt(found)
	case found.IncidentTotals[result.IncidentGap] > 0:
		return result.StepVoid, "a cohort was lost, so part of the load was missing"
	}
	if index := slices.IndexFunc(found.Thresholds, func(t result.Threshold) bool { return t.Verdict == result.Fail }); index >= 0 {
		switch failed := found.Thresholds[index]; {
		case index >= own && strings.HasPrefix(failed.Rule, tasksQueue):
			return result.StepBacklog, "tasks queued: their median wait was " + failed.Observed
		case index >= own && strings.HasPrefix(failed.Rule, callsQueue):
			return result.StepSaturated, "calls queued: their median latency was " + failed.Observed
		default:
			return result.StepThreshold, fmt.Sprintf("%s failed (%s)", failed.Rule, failed.Observed)
		}
	}
	asked := s.Asked * s.seconds * (1 - s.heldBack())
	tasks := max(asked, s.TasksPerSecond*s.seconds)
	switch growth, byChance := s.backlogGrowth(); {
	case s.seconds == 0 || found.Timeline[len(found.Timeline)-1].Phase != windDown:
		return result.StepVoid, "the trial was cut short"
	case s.CallsPerSecond == 0:
		return result.StepSilent, "no call was answered"
	// Near its limit a backlog wanders as a square root does, which looks like a trend for a while.
	case growth > max(mostPiledUp*tasks, math.Sqrt(tasks)/2, byChance, fewestTasks):
		return result.StepBacklog, fmt.Sprintf("the backlog grew by %.0f tasks in %.0fs", growth, s.seconds)
	case asked-s.TasksPerSecond*s.seconds-s.takenInHand() > tolerated(asked):
		return result.StepRate, fmt.Sprintf("%.1f of the %.1f tasks a second asked for were completed", s.TasksPerSecond, s.Asked)
	}
	return result.StepHeld, ""
}

// takenInHand is how many more tasks were being worked on after the measured phase
// than before it, as far as that can be chance.
func (s *step) takenInHand() float64 {
	timeline := s.trial.Result.Timeline
	before, after := timeline[max(slices.Index(timeline, s.points[0])-1, 0)].Held, s.points[len(s.points)-1].Held
	return min(max(after-before, 0), 3*math.Sqrt(before))
}

// heldBack is the share of the tasks that the step cannot complete, however fast the
// target: those that spend their attempts, and those that wait out a long backoff.
func (s *step) heldBack() float64 {
	mix, promised := s.trial.Scenario.Mix, s.trial.Result.Guarantees
	_, canFail := s.trial.Result.Latency[fabric.OpFail.String()]
	if canFail && promised.LongestBackoff() > s.lease()/2 {
		return max(mix.FailingShare(canFail, promised), mix.DyingShare(canFail, promised))
	}
	return mix.DyingShare(canFail, promised)
}

func violated(found *result.Result) bool {
	forgot := found.Amnesia != nil && found.Amnesia.Changed > 0
	return forgot || found.ViolatingTasks > 0
}

func firstDoubt(found *result.Result) string { return slices.Concat(found.Doubts, found.Reasons)[0] }

// endsInErrors reports whether the last calls of the load mostly went unanswered.
func endsInErrors(found *result.Result) bool {
	for _, point := range slices.Backward(found.Timeline) {
		if point.CallsPerSecond > 0 {
			return point.ErrorsPerSecond > point.CallsPerSecond/2
		}
	}
	return false
}

// tolerated is how far a count of tasks may be off by chance: the tasks in hand
// at either end of a step vary as a square root does.
func tolerated(tasks float64) float64 { return max(mostMissing*tasks, math.Sqrt(tasks), fewestTasks) }

// backlogGrowth is the rise of the backlog's trend line over the measured phase, and
// the rise that the backlog's scatter alone might give.
func (s *step) backlogGrowth() (growth, byChance float64) {
	if len(s.points) < 3 {
		return 0, 0
	}
	var times, backlogs []float64
	for _, point := range s.points {
		times, backlogs = append(times, point.At), append(backlogs, point.Backlog)
	}
	slope, variance := fitLine(times, backlogs)
	slopeError := math.Sqrt(variance / (stat.Variance(times, nil) * float64(len(times)-1)))
	return slope * s.seconds, 3 * slopeError * s.seconds
}

// fitLine returns the slope of the line through three points or more, and their variance about it.
func fitLine(xs, ys []float64) (slope, variance float64) {
	start, slope := stat.LinearRegression(xs, ys, nil, false)
	var squares float64
	for i, x := range xs {
		miss := ys[i] - start - slope*x
		squares += miss * miss
	}
	return slope, squares / float64(len(xs)-2)
}

// first returns the first threshold with the verdict.
func first(thresholds []result.Threshold, verdict result.Verdict) (result.Threshold, bool) {
	index := slices.IndexFunc(thresholds, func(t result.Threshold) bool { return t.Verdict == verdict })
	if index < 0 {
		return result.Threshold{}, false
	}
	return thresholds[index], true
}

// generatorTrouble says why the generator may be what failed the step, or is empty.
func (s *step) generatorTrouble() string {
	load := s.trial.Result.Load
	switch {
	case load == nil:
		return ""
	case load.GeneratorCPU >= busyGenerator:
		return fmt.Sprintf("the generator used %.0f%% of its cores", 100*load.GeneratorCPU)
	case s.failedOnLag() || load.StartLag.P99 >= s.lagThatMatters():
		return fmt.Sprintf("the generator started calls %.1fms late (p99)", load.StartLag.P99)
	}
	return ""
}

// poolTrouble says so if most of the slowest calls' time went on waiting for a
// shared connection. The limit is then the target's with that many connections.
func (s *step) poolTrouble() string {
	if load := s.trial.Result.Load; load != nil && load.PoolWait.P99 > s.P99/2 {
		return fmt.Sprintf("; calls waited %.0fms (p99) for a shared connection, so more of target.options.connections may raise it", load.PoolWait.P99)
	}
	return ""
}

// failedRules are parsed from the trial's scenario, whose order its result keeps.
func (s *step) failedRules() []scenario.Rule {
	var rules []scenario.Rule
	for i, threshold := range s.trial.Result.Thresholds {
		if rule, err := s.trial.Scenario.Thresholds[i].Parse(); err == nil && threshold.Verdict == result.Fail {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (s *step) failedOnLag() bool {
	return slices.ContainsFunc(s.failedRules(), func(rule scenario.Rule) bool { return rule.Measure == scenario.MeasureStartLag })
}

// lagThatMatters is the start lag, in milliseconds, from which a failed step is
// blamed on the generator. A starved process starts calls late and also reads their
// answers late, so a lag can show as several times as much latency. A lag under a
// tenth of a lease matters only if the step failed a tight limit on latency.
func (s *step) lagThatMatters() float64 {
	floor := s.lease() / 10
	for _, rule := range s.failedRules() {
		if timesCalls(rule) {
			floor = min(floor, rule.Time.Of(s.lease())/3)
		}
	}
	return max(result.Millis(floor), s.P99/4)
}
