package capacity

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
)

// Conclude returns the result of the trial that matters most, with the
// checker's counts summed over all trials and the search's own verdict.
func (p *plan) Conclude(dir string, rounds [][]series.Trial, stopped bool) (*result.Result, error) {
	l := p.replay(rounds)
	shown := l.shown()
	found := l.gather(shown)
	found.Capacity = &result.Capacity{Varied: p.base.Capacity.Varied(), Profile: l.profile(), Rules: p.rules(), Shown: shown.Folder}
	for _, s := range l.steps {
		found.Capacity.Steps = append(found.Capacity.Steps, s.Step)
	}
	if p.goal > 0 {
		found.Capacity.Goal = &result.Goal{Load: p.goal}
	}
	if shown.Outcome == result.StepViolated {
		found.Verdict = result.Fail
		found.Reasons = []string{fmt.Sprintf("at %s, %s", p.words(shown.Load), shown.Detail), "a target that breaks its promises is given no capacity"}
	} else {
		found.Run.Command = []string{"leasesoak", "capacity", filepath.Join(dir, "scenario.yaml")}
		l.decide(found, stopped)
	}
	if found.Verdict == result.Inconclusive {
		found.Doubts = found.Reasons[:1]
	}
	if goal := found.Capacity.Goal; goal != nil {
		goal.Verdict = found.Verdict
	}
	return found, nil
}

func (l *loadSearch) shown() step {
	switch {
	case l.obstacle() != "":
		return l.last()
	case l.answer() != nil:
		return slices.MaxFunc(l.answer().held, func(a, b step) int { return cmp.Compare(a.planned(), b.planned()) })
	case l.low != nil:
		return l.low.held[0]
	case l.high != nil:
		return l.high.failed[0]
	}
	return l.last()
}

// gather leaves the trials' results as they are.
func (l *loadSearch) gather(shown step) *result.Result {
	found := *shown.trial.Result
	found.Run, found.Doubts = new(*found.Run), nil
	found.Invariants, found.Hazards, found.Witnesses = slices.Clone(found.Invariants), slices.Clone(found.Hazards), slices.Clone(found.Witnesses)
	if shown.Outcome == result.StepHeld {
		found.Thresholds = l.ownThresholds(shown)
	}
	for i, witness := range found.Witnesses {
		if witness.File != "" {
			found.Witnesses[i].File = filepath.Join(shown.Folder, witness.File)
		}
	}
	for _, s := range l.steps {
		other := s.trial.Result
		if s.Folder == shown.Folder {
			continue
		}
		found.Calls, found.Tasks, found.Voided = found.Calls+other.Calls, found.Tasks+other.Tasks, found.Voided+other.Voided
		for i := range min(len(found.Invariants), len(other.Invariants)) {
			found.Invariants[i].Add(other.Invariants[i])
		}
		for i := range min(len(found.Hazards), len(other.Hazards)) {
			found.Hazards[i].Count += other.Hazards[i].Count
		}
	}
	return &found
}

// doubt says why the search has no answer at all, or is empty.
func (l *loadSearch) doubt(stopped bool) string {
	more := l.next() != nil
	switch obstacle := l.obstacle(); {
	case stopped && more:
		return "the search was stopped before it had an answer"
	case obstacle != "":
		return obstacle
	case more:
		return "the search ended before it had an answer: " + l.last().trial.Result.Reasons[0]
	case l.answer() == nil:
		return ""
	}
	s := l.shown()
	if threshold, undecided := first(l.ownThresholds(s), result.Inconclusive); undecided {
		return fmt.Sprintf("at %s, %s is undecided (%s): lengthen duration", l.words(s.Load), threshold.Rule, threshold.Observed)
	}
	return ""
}

func (l *loadSearch) decide(found *result.Result, stopped bool) {
	if doubt := l.doubt(stopped); doubt != "" {
		found.Verdict, found.Reasons = result.Inconclusive, []string{doubt}
		if l.high != nil {
			found.Reasons = append(found.Reasons, l.limitInWords(l.firstLimit()))
		}
		return
	}
	c := found.Capacity
	if l.high != nil {
		c.Limit = l.firstLimit()
	}
	byGenerator := c.Limit != nil && c.Limit.Outcome == result.StepGenerator
	held := 0.0
	if l.answer() != nil {
		held, c.SafeLease = l.answer().load, safeLease(l.answer())
	}
	if c.Limit == nil || byGenerator {
		c.AtLeast = held
	} else if held > 0 {
		c.Sustained, c.Knee, c.Fit = l.sustained(), knee(l.curve()), fitLaw(l.curve())
		c.Unsure = l.unsure()
	}

	switch met := held > 0 && held >= l.goal; {
	case met && (l.goal > 0 || !byGenerator):
		found.Verdict = result.Pass
	case byGenerator || c.Limit == nil || held > 0 && !l.refutesGoal():
		found.Verdict = result.Inconclusive
	default:
		found.Verdict = result.Fail
	}
	if c.Goal != nil && found.Verdict != result.Inconclusive {
		c.Goal.Headroom = held/l.goal - 1
		found.Reasons = []string{l.goalInWords(c)}
	} else if c.Goal != nil && c.Sustained != nil {
		found.Reasons = []string{fmt.Sprintf("there was no time to decide whether the target takes %s", l.words(l.goal))}
	} else {
		found.Reasons = nil
	}
	found.Reasons = append(found.Reasons, l.findings(c)...)
	if shown := l.shown(); held > 0 && shown.Load != held {
		found.Reasons = append(found.Reasons, fmt.Sprintf("there was no time to run %s in full: the figures are scaled down from %s, which kept the thresholds but may be too much",
			l.words(held), humanize.Commaf(shown.Load)))
	}
	if untested := found.Untested(); len(untested) > 0 {
		found.Reasons = append(found.Reasons, "not tested: "+strings.Join(untested, ", "))
	}
}

// refutesGoal reports whether the trials show that the goal is too much.
func (l *loadSearch) refutesGoal() bool {
	goal := l.within(l.goal)
	// Where trials fail by chance, one that held in full speaks for the goal.
	disputed := l.limit.isCrossing() && l.voucher(goal) != nil
	return goal >= l.high.load && !disputed && l.failuresAgree(max(goal, l.upperEnd(l.high.load)))
}

// unsure says how much wider than was asked the bracket is, and why, or is empty.
func (l *loadSearch) unsure() string {
	answer, heaviest := l.answer().load, l.heaviestHeld()
	lightest := l.levels[slices.IndexFunc(l.levels, func(r *level) bool { return len(r.failed) > 0 })].load
	disagreed := fmt.Sprintf("the target was unsteady: %s held in one trial, and %s did not in another", l.words(heaviest), humanize.Commaf(lightest))
	var why string
	switch ceilings := l.calls.ceilings(); {
	case l.high.load <= l.upperEnd(answer) && heaviest > l.upperEnd(l.high.load):
		return disagreed + ", so this is its capacity at the worse times"
	case l.high.load <= l.upperEnd(answer) && slices.ContainsFunc(l.steps, func(s step) bool { return s.overloaded() && s.Load <= answer && l.isFull(s) }):
		return disagreed + ", so the answer may not hold every time"
	case l.high.load <= l.upperEnd(answer):
		return ""
	case heaviest > lightest*(1+l.precision/2):
		why = disagreed
	case len(ceilings) > 0 && slices.Max(ceilings) > slices.Min(ceilings)*(1+l.precision):
		why = fmt.Sprintf("the target was unsteady: with calls queueing, it answered %s a second in one trial and %s in another",
			figure(slices.Max(ceilings)), figure(slices.Min(ceilings)))
	case l.lowest > 0 && l.lowest == l.calls.estimate().load && l.calls.mostPrompt > l.calls.ceiling*(1+l.precision):
		why = fmt.Sprintf("the target answered %s calls a second at best, but %s once they queued, so a heavier load may hold only until it stalls",
			figure(l.calls.mostPrompt), figure(l.calls.ceiling))
	case sureErrors*l.limit.spread > l.leastMargin():
		why = l.limit.basis + " varied too much"
	default:
		why = "there was no time for more trials"
	}
	return fmt.Sprintf("the bracket is %.1f%% wide, not %.3g%%, because %s; %s", 100*(l.high.load/answer-1), 100*l.precision, why, l.askLonger())
}

func (l *loadSearch) askLonger() string {
	spent, _ := l.spent()
	longest := max(spent, usualTime, l.base.Capacity.Within.Of(l.lease()))
	return fmt.Sprintf("for a longer search, add --within %.0fm", math.Ceil(3*longest.Minutes()))
}

// firstLimit blames the target only if most of the failures were its own.
func (l *loadSearch) firstLimit() *result.Limit {
	var own, excused []step
	for _, s := range l.high.failed {
		if s.Outcome == result.StepGenerator {
			excused = append(excused, s)
		} else {
			own = append(own, s)
		}
	}
	if len(own) <= len(excused) {
		own = excused
	}
	return &result.Limit{Load: l.high.load, Outcome: own[0].Outcome, Detail: own[0].Detail}
}

func (l *loadSearch) sustained() *result.Sustained {
	answer := l.answer()
	interval := func(read func(step) float64) result.Interval {
		i := result.Interval{Low: math.Inf(1)}
		for _, s := range answer.held {
			// A heavier trial may stand for the answer.
			value := read(s) * (answer.load / s.Load)
			i.Value += value / float64(len(answer.held))
			i.Low, i.High = min(i.Low, value), max(i.High, value)
		}
		i.High = max(i.High, i.Value*l.high.load/answer.load)
		return i
	}
	count, _ := l.scaled(answer.load)
	agents := float64(count)
	return &result.Sustained{
		Agents: result.Interval{Value: agents, Low: agents, High: float64(l.high.failed[0].Agents)},
		// Completions beyond the tasks asked for are chance.
		TasksPerSecond: interval(func(s step) float64 { return min(s.TasksPerSecond, cmp.Or(s.Asked, s.TasksPerSecond)) }),
		CallsPerSecond: interval(func(s step) float64 { return s.CallsPerSecond }),
	}
}

func (l *loadSearch) goalInWords(c *result.Capacity) string {
	percent := 100 * c.Goal.Headroom
	switch {
	case percent < 0:
		return fmt.Sprintf("the target does not take %s: it falls %.0f%% short", l.words(l.goal), math.Ceil(-percent))
	case c.Sustained == nil:
		return fmt.Sprintf("the target takes %s, with at least %.0f%% headroom", l.words(l.goal), math.Floor(percent))
	}
	return fmt.Sprintf("the target takes %s, with %.0f%% headroom", l.words(l.goal), percent)
}

func (l *loadSearch) findings(c *result.Capacity) []string {
	switch s := c.Sustained; {
	case s != nil:
		tasks := s.TasksPerSecond
		return slices.DeleteFunc([]string{
			fmt.Sprintf("capacity: %s agents (%[1]s to %s) and %s tasks a second (%s to %s)",
				humanize.Commaf(s.Agents.Value), humanize.Commaf(s.Agents.High), figure(tasks.Value), figure(tasks.Low), figure(tasks.High)),
			c.Unsure, l.limitInWords(c.Limit),
		}, func(line string) bool { return line == "" })
	case c.Limit == nil && c.AtLeast < l.most:
		return []string{fmt.Sprintf("%s held, and there was no time to confirm more: the capacity is at least that; %s", l.words(c.AtLeast), l.askLonger())}
	case c.Limit == nil:
		return []string{fmt.Sprintf("%s held, the most that the search may try: the capacity is at least that", l.words(c.AtLeast))}
	case c.Limit.Outcome == result.StepGenerator:
		return []string{fmt.Sprintf("the generator was the limit, so no capacity is given: at %s, %s; give it more cores or workers",
			l.words(c.Limit.Load), c.Limit.Detail)}
	}
	return []string{"no load held, however light", l.limitInWords(c.Limit)}
}

func (l *loadSearch) limitInWords(limit *result.Limit) string {
	return fmt.Sprintf("first limit: at %s, %s", l.words(limit.Load), limit.Detail)
}

func figure(value float64) string {
	if value >= 100 {
		return humanize.Commaf(math.Round(value))
	}
	return fmt.Sprintf("%.1f", value)
}
