package agents

import (
	"context"
	"math"
	"sync"
	"time"
)

// produce creates this cohort's share of the tasks, each at its own time. A slow
// target gets more makers, not fewer tasks.
func (c *Cohort) produce(ctx context.Context) {
	load, cohorts := c.config.Load, c.config.Cohorts
	makers := c.newCrew(anyLane, min(max(len(c.takers), 8), 1024))
	defer makers.dismiss()

	// A restarted cohort goes on from now, and does not replay what it missed.
	n := int(math.Ceil(load.tasksBy(c.config.Clock.Now())/float64(cohorts)))*cohorts + c.config.Position
	for end := load.Duration(); ; n += cohorts {
		due, scheduled := load.due(n)
		if !scheduled || !c.sleepUntil(ctx, due) {
			return
		}
		if c.config.Clock.Now() > end+lastCreateGrace {
			c.config.Recorder.Missed(int(math.Ceil((load.tasksBy(end) - float64(n)) / float64(cohorts))))
			return
		}
		makers.assign(func(maker *agent) {
			if task, published := maker.publish(due); published {
				c.samples.note(sampleCreated, task, due)
			}
		})
	}
}

// lastCreateGrace lets a timer that fires just after the end send its create.
const lastCreateGrace = 50 * time.Millisecond

// anyLane spreads a crew's agents over the endpoints.
const anyLane = -1

// crew is a set of agents that grows, up to a limit, while all are busy. One
// goroutine at a time gives it jobs.
type crew struct {
	cohort      *Cohort
	lane, limit int
	size        int
	jobs        chan func(*agent)
	working     sync.WaitGroup
}

func (c *Cohort) newCrew(lane, limit int) *crew {
	return &crew{cohort: c, lane: lane, limit: limit, jobs: make(chan func(*agent))}
}

// assign waits, if it must, for an agent to take the job.
func (c *crew) assign(job func(*agent)) {
	if !c.offer(job) {
		c.jobs <- job
	}
}

// offer reports whether an agent could take the job at once.
func (c *crew) offer(job func(*agent)) bool {
	select {
	case c.jobs <- job:
		return true
	default:
	}
	if c.size == c.limit {
		return false
	}
	lane := c.lane
	if lane == anyLane {
		lane = c.size
	}
	c.size++
	member := c.cohort.hire(lane)
	c.working.Go(func() {
		defer member.hangUp()
		// A failure to connect is recorded when the job makes its first call.
		_ = member.connect()
		member.answered = c.cohort.config.Clock.Now()
		for open := true; open; job, open = <-c.jobs {
			job(member)
		}
	})
	return true
}

// dismiss waits for the jobs in hand.
func (c *crew) dismiss() {
	close(c.jobs)
	c.working.Wait()
}
