// Package agents decides what simulated agents do to a lease fabric, and when:
// their behaviours, the pacing of the load, timed races, and settling.
//
// It is given a clock, cues and a recorder, and knows nothing of how time is
// shared, how calls are judged, or which driver is in use.
package agents

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leasesoak/leasesoak/fabric"
)

// Config is all that a cohort of agents needs.
type Config struct {
	Load    Load
	Profile fabric.Profile
	// Offers says which calls the run's history lists. Agents make no others, so a
	// run that an earlier version began does not meet a call that was added since.
	Offers func(fabric.Op) bool
	// Features are those that the history lists, likewise.
	Features fabric.Features
	// Seed and an agent's number fix that agent's choices.
	Seed uint64
	// Position is this cohort's place among Cohorts, counted from 0.
	Position, Cohorts int
	// Endpoints is how many addresses the target has; rivals use different ones.
	Endpoints int
	// Keys is the key just before the first that this cohort may give a task.
	Keys fabric.Key
	// TakeOver finishes the tasks of earlier runs instead of stopping at them.
	TakeOver bool
	// Open connects an agent. Its number is unique across the cohorts.
	Open     func(ctx context.Context, who Identity, number int) (fabric.Client, error)
	Clock    Clock
	Recorder Recorder
	// Cues is needed only for races.
	Cues Cues
}

// Clock is the time under load, which all cohorts share.
type Clock interface {
	Now() time.Duration
	// At returns what Now did at a recent reading of [monotonic.Elapsed].
	At(elapsed time.Duration) time.Duration
	// Await returns at the given time, more exactly than a timer would. It is
	// only asked to wait for a millisecond or two.
	Await(at time.Duration)
}

// Cohort is a group of agents that run as goroutines of one process.
type Cohort struct {
	config  Config
	payload string
	// pollers are the agents that poll for tasks; creators, racers and settlers are added beside them.
	pollers    []*agent
	samples    samples
	background background
	widths     widths
	// created counts the keys used, and added the agents made beside the pollers.
	created, added atomic.Int64
	// named counts the groups and unique values made up, and drained the tasks that settling finished.
	named, drained atomic.Int64
	// followers are the next tasks of the groups that have been begun.
	followers chan order
	// firstActs are what the first leases are spent on, and lastActs the first that outlast the load.
	firstActs, lastActs programme
	// actingFirst counts the agents that are at one of the first acts.
	actingFirst atomic.Int64
	// settling says that the load is over.
	settling bool
	running  sync.WaitGroup
	// halt ends the cohort's work for a cause that no agent can deal with.
	halt   context.CancelCauseFunc
	halted context.Context
}

// connectingAtOnce keeps thousands of handshakes from flooding the target.
const connectingAtOnce = 32

// openGroups is how many groups may wait for their next task.
const openGroups = 1024

// New makes a cohort. Nothing is sent until it is told to.
func New(config Config) *Cohort {
	config.Load.Mix = config.Load.Mix.resolve(config.Features, config.Offers(fabric.OpFail), config.Profile.Guarantees)
	c := &Cohort{config: config, payload: strings.Repeat("x", config.Load.Payload), followers: make(chan order, openGroups)}
	c.halted, c.halt = context.WithCancelCause(context.Background())
	for number := config.Position; number < config.Load.PeakAgents(); number += config.Cohorts {
		c.pollers = append(c.pollers, c.newAgent(len(c.pollers), number))
	}
	c.firstActs.acts, c.lastActs.acts = c.planFirstActs(), planLastActs(&c.config.Load.Mix, len(c.pollers))
	b, blur := &c.background, c.pollGap()
	b.reaper.blur, b.promoter.blur, b.mover.blur = blur, blur, blur
	return c
}

func (c *Cohort) newAgent(index, number int) *agent {
	return &agent{
		Cohort:   c,
		identity: Identity{Index: index},
		number:   number,
		random:   rand.New(rand.NewPCG(c.config.Seed, uint64(number))),
	}
}

// addAgent makes an agent beside the pollers. Its lane picks its endpoint.
func (c *Cohort) addAgent(lane int) *agent {
	serial := int(c.added.Add(1)) - 1
	endpoints := max(c.config.Endpoints, 1)
	row := (c.config.Load.PeakAgents()+endpoints-1)/endpoints + serial*c.config.Cohorts + c.config.Position
	return c.newAgent(len(c.pollers)+serial, row*endpoints+lane%endpoints)
}

// Connect opens the clients of the agents that work from the start, so that
// handshakes stay out of the first latencies. It gives up at the first error:
// agents connect again as they need to, and their failures are then recorded.
func (c *Cohort) Connect(ctx context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(connectingAtOnce)
	starting, _ := c.config.Load.At(0)
	for _, poller := range c.pollers {
		if poller.number >= starting.Agents || ctx.Err() != nil {
			break
		}
		group.Go(poller.connect)
	}
	_ = group.Wait()
}

// Run applies the load until it ends or ctx does, lets the agents finish what
// they hold, and disconnects them. The error is a task that is not the run's.
func (c *Cohort) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.halted, cancel)()

	for _, poller := range c.pollers {
		c.running.Go(func() {
			defer poller.hangUp()
			poller.takeTurns(ctx)
		})
	}
	if len(c.config.Profile.Items) == 0 {
		c.running.Go(func() {
			creators := c.newPool(anyLane, min(max(len(c.pollers), 8), 1024))
			defer creators.close()
			c.produce(ctx, creators)
		})
	}
	if c.config.Load.Races.Rate > 0 {
		c.running.Go(func() { c.race(ctx) })
	}
	c.running.Wait()
	return context.Cause(c.halted)
}

// sleepUntil reports whether the time came before ctx ended.
func (c *Cohort) sleepUntil(ctx context.Context, at time.Duration) bool {
	wait := at - c.config.Clock.Now()
	if wait <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
