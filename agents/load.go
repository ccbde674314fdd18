package agents

import (
	"math"
	"time"
)

// Load is what all cohorts together ask of the target.
type Load struct {
	Phases []Phase
	// Work is the mean time spent on a task, Heartbeat the time between
	// renewals, and Poll the mean time between an idle agent's claims.
	Work, Heartbeat, Poll time.Duration
	// Timeout is how long an agent waits for an answer.
	Timeout time.Duration
	// Payload is the size of a task's body in bytes.
	Payload int
	Mix     Mix
	Races   Races
	// SettlesQuickly leaves untested what settling could stage only by waiting for a lease.
	SettlesQuickly bool
}

// Duration is the length of all phases.
func (l Load) Duration() time.Duration {
	var total time.Duration
	for _, phase := range l.Phases {
		total += phase.Duration
	}
	return total
}

// At returns the phase at a time under load, with the agents and rate that its
// ramp has reached, and whether the load is still on.
func (l Load) At(at time.Duration) (Phase, bool) {
	var before Phase
	for _, phase := range l.Phases {
		if at < phase.Duration {
			if phase.Ramp {
				done := max(float64(at)/float64(phase.Duration), 0)
				phase.Agents = before.Agents + int(math.Ceil(done*float64(phase.Agents-before.Agents)))
				if from := before.ScheduledRate(); !phase.Floods() {
					phase.Rate = Rate(from + done*(phase.ScheduledRate()-from))
				}
			}
			return phase, true
		}
		at -= phase.Duration
		before = phase
	}
	return before, false
}

// PeakAgents is the most agents that any phase has.
func (l Load) PeakAgents() int {
	peak := 0
	for _, phase := range l.Phases {
		peak = max(peak, phase.Agents)
	}
	return peak
}

// slope is one phase's rate as a straight line over its seconds.
type slope struct{ from, gain, seconds float64 }

func (s slope) tasksAfter(seconds float64) float64 {
	return s.from*seconds + s.gain*seconds*seconds/2
}

func (l Load) slope(index int) slope {
	phase := l.Phases[index]
	line := slope{from: phase.ScheduledRate(), seconds: phase.Duration.Seconds()}
	if phase.Ramp && !phase.Floods() && line.seconds > 0 {
		line.from = 0
		if index > 0 {
			line.from = l.Phases[index-1].ScheduledRate()
		}
		line.gain = (phase.ScheduledRate() - line.from) / line.seconds
	}
	return line
}

// tasksBy returns how many creates have fallen due by a time under load.
func (l Load) tasksBy(at time.Duration) float64 {
	tasks, left := 0.0, max(at, 0).Seconds()
	for index := range l.Phases {
		line := l.slope(index)
		tasks += line.tasksAfter(min(left, line.seconds))
		left = max(left-line.seconds, 0)
	}
	return tasks
}

// due is the inverse of tasksBy: when the nth create is due, if ever. It
// depends on nothing that the target does, which is what makes the load open-loop.
func (l Load) due(n int) (time.Duration, bool) {
	var start time.Duration
	left := float64(n)
	for index, phase := range l.Phases {
		line := l.slope(index)
		if inPhase := line.tasksAfter(line.seconds); left >= inPhase {
			left -= inPhase
			start += phase.Duration
			continue
		}
		if left == 0 {
			return start, true
		}
		// This form of the quadratic's root also holds for a level rate.
		seconds := 2 * left / (line.from + math.Sqrt(line.from*line.from+2*line.gain*left))
		return start + time.Duration(seconds*float64(time.Second)), true
	}
	return 0, false
}

// SteadyRate returns the task rate that keeps about half of the agents busy.
func (l Load) SteadyRate(agents int, lease time.Duration) float64 {
	m := l.Mix
	finishing := m.Finish + m.FinishLate
	claims := finishing + m.Release + m.Abandon + m.Disconnect + m.Zombie + float64(max(m.Fail, 0))
	busy := (m.Finish+m.Release/2)*l.Work.Seconds() + 1.2*(m.FinishLate+m.Zombie)*lease.Seconds()
	if finishing > 0 {
		claims = finishing
	}
	perTask := l.Poll.Seconds()
	if claims > 0 {
		perTask = max(perTask, busy/claims)
	}
	return float64(agents) / 2 / perTask
}
