//go:build linux

package judge_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
)

// crowdTick is how often a crowd sends the calls that are due, and about how long they take.
const crowdTick = 10 * time.Millisecond

// crowd is one cohort's agents together with a correct fabric for their tasks, which
// outlives its incarnations. The agents call in turn, once a period each. Half of them hold
// a task, which they renew two to eight times. The others create tasks, and poll.
type crowd struct {
	period, lease time.Duration
	random        *rand.Rand
	agents        []crowdAgent
	// created and lapsing are the tasks that nobody works on, in the order in which they come free.
	created, lapsing []*crowdTask
	unfinished       int
	// sent counts the calls of all incarnations.
	sent uint64

	env cohort.Environment
	// tasks counts the incarnation's own.
	tasks uint64
}

type crowdAgent struct {
	holds    *crowdTask
	renewals int
	requests uint32
}

type crowdTask struct {
	fabric.Task
	token string
	free  time.Time
}

type crowdCall struct {
	who agents.Identity
	agents.Call
}

// incarnate is a [cohort.Host.NewWorkload]. What the last incarnation held is left to lapse.
func (c *crowd) incarnate(env cohort.Environment) (cohort.Workload, error) {
	for _, agent := range c.agents {
		if agent.holds != nil {
			c.lapsing = append(c.lapsing, agent.holds)
		}
	}
	slices.SortFunc(c.lapsing, func(a, b *crowdTask) int { return a.free.Compare(b.free) })
	clear(c.agents)
	c.env, c.tasks = env, 0
	return c, nil
}

func (*crowd) Connect(context.Context) {}
func (*crowd) Close()                  {}

func (*crowd) Settle(context.Context, agents.Settling) (agents.Coverage, error) {
	return agents.Coverage{}, nil
}

func (c *crowd) Run(ctx context.Context) error {
	// Calls end on a goroutine of their own, since they do not wait for a permit.
	inFlight := make(chan crowdCall, min(len(c.agents), 2000))
	var ending sync.WaitGroup
	ending.Go(func() {
		for call := range inFlight {
			time.Sleep(crowdTick)
			c.env.Recorder.End(call.who, &call.Call)
			for range len(inFlight) {
				call = <-inFlight
				c.env.Recorder.End(call.who, &call.Call)
			}
		}
	})
	defer ending.Wait()
	defer close(inFlight)

	spacing, end := c.period/time.Duration(len(c.agents)), c.env.Load.Duration()
	for turn, due := 0, max(c.env.Clock.Now(), 0); due < end && ctx.Err() == nil; time.Sleep(crowdTick) {
		for now := c.env.Clock.Now(); due < min(now, end); turn, due = turn+1, due+spacing {
			call := crowdCall{who: agents.Identity{Index: turn % len(c.agents)}}
			if !c.env.Recorder.Begin(call.who) {
				return nil
			}
			c.answer(&c.agents[call.who.Index], &call.Call, turn)
			c.sent++
			inFlight <- call
		}
	}
	return nil
}

func (c *crowd) answer(agent *crowdAgent, call *agents.Call, turn int) {
	now, task := time.Now(), agent.holds
	agent.requests++
	call.Answer.Request = agent.requests
	switch {
	case task != nil && !now.Before(task.free):
		call.Op, call.Token, call.Err = fabric.OpHeartbeat, task.token, fabric.ErrRefused
		agent.holds, c.created = nil, append(c.created, task)
	case task != nil && agent.renewals == 0:
		call.Op, call.Token, agent.holds = fabric.OpComplete, task.token, nil
		c.unfinished--
	case task != nil:
		call.Op, call.Token = fabric.OpHeartbeat, task.token
		agent.renewals--
	case c.unfinished < len(c.agents)/2 && c.random.IntN(3) == 0:
		c.tasks++
		c.unfinished++
		task = &crowdTask{token: "0", free: now.Add(3 * crowdTick), Task: fabric.Task{
			ID:  fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", c.random.Uint32(), turn&0xffff, c.random.IntN(1<<12), c.random.IntN(1<<12), c.random.Int64N(1<<48)),
			Key: fabric.Key{Number: uint64(c.env.Plan.Source.Task(c.tasks))},
		}}
		call.Op, c.created = fabric.OpCreate, append(c.created, task)
	default:
		if call.Op, call.Lease, task = fabric.OpClaimNext, c.lease, c.takeFree(now); task == nil {
			call.Err = fabric.ErrEmpty
			return
		}
		token, _ := strconv.Atoi(task.token)
		task.token = strconv.Itoa(token + 1)
		call.Answer.Token, agent.holds, agent.renewals = task.token, task, 2+c.random.IntN(7)
	}
	if call.Task = task.Task; call.Op.Takes(fabric.ArgLease) && call.Err == nil {
		task.free = now.Add(c.lease)
		call.Lease, call.Answer.Deadline = c.lease, task.free
	}
}

func (c *crowd) takeFree(now time.Time) (task *crowdTask) {
	for _, line := range []*[]*crowdTask{&c.lapsing, &c.created} {
		if len(*line) > 0 && now.After((*line)[0].free) {
			task, *line = (*line)[0], (*line)[1:]
			break
		}
	}
	return task
}
