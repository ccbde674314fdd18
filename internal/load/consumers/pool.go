// Package consumers is the workload for a job library or a lock. It runs the user's
// own consumers, harms them on cue, and is the body of their handler. It records what
// it sees, and does not know which library that is or how the record is judged.
package consumers

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Library is a driver whose target has consumers of its own.
type Library interface {
	fabric.Driver
	// Consumer also returns what hides the secrets that the process is given.
	Consumer(context.Context, fabric.Run, fabric.Agent) (cmd *exec.Cmd, mask func(string) string, err error)
	Producers() int
	// PreparationTime is how long a producer may take to start.
	PreparationTime() time.Duration
}

// Config is all that a pool needs.
type Config struct {
	Library Library
	// Agents says what to create, and what executions do.
	Agents   agents.Config
	Source   history.Source
	Header   history.Header
	Recorder *record.Recorder
	// Faults delivers those that strike a consumer.
	Faults <-chan faults.Planned
	// MovesClocks says that one of those may move a consumer's clock.
	MovesClocks bool
	// Output takes the consumers' output, in whole lines.
	Output func(lines string)
	// Redact hides the scenario's secrets.
	Redact func(string) string
	// Patience is how long the consumers may take to call the handler for the first time.
	Patience time.Duration
	// Settles says that the pool has all the consumers, and not one cohort's share.
	Settles bool
}

// Pool is a cohort's consumers, with its producer and their handler.
type Pool struct {
	config   Config
	lease    time.Duration
	isLock   bool
	cohort   *agents.Cohort
	producer *agents.Producer
	endpoint *endpoint
	// seats have the process that runs in each now.
	seats []atomic.Pointer[consumer]

	// life ends when no producer may be started any more, and halted when the run cannot go on.
	life, halted context.Context
	end          context.CancelFunc
	halt         context.CancelCauseFunc
	// dismiss has every consumer stopped, and keepers waits for that.
	dismiss  context.CancelFunc
	keepers  sync.WaitGroup
	watching sync.WaitGroup
	// hurry is closed once every execution is to succeed at once.
	hurry chan struct{}
	// executions numbers them, and succeeded counts those that did.
	executions, succeeded atomic.Uint32
	// crashes counts the consumers that have ended by themselves since began.
	crashes atomic.Uint32
	began   time.Time
	// foreign describes the latest body that had no key of the run.
	foreign atomic.Pointer[string]
	// freed gets a token for each success, while there is room.
	freed chan struct{}
}

// New makes a pool. It starts no process until it is told to.
func New(config Config) (*Pool, error) {
	p := &Pool{config: config, lease: config.Header.Library.Lease, isLock: !config.Header.Has(fabric.OpCreate), hurry: make(chan struct{}), dismiss: func() {}}
	p.halted, p.halt = context.WithCancelCause(context.Background())
	p.life, p.end = context.WithCancel(p.halted)
	open := config.Agents.Open
	config.Agents.Open = func(_ context.Context, who agents.Identity, number int) (fabric.Client, error) {
		// A producer takes longer to start than a call may.
		ctx, cancel := context.WithTimeout(p.life, config.Library.PreparationTime())
		defer cancel()
		return open(ctx, who, number)
	}
	p.cohort = agents.New(config.Agents)
	if config.Settles {
		p.config.Agents.Position, p.config.Agents.Cohorts = 0, 1
	}
	share := p.config.Agents
	p.seats = make([]atomic.Pointer[consumer], (share.Profile.Consumers-share.Position+share.Cohorts-1)/share.Cohorts)
	p.freed = make(chan struct{}, 2*p.slots())
	var err error
	p.endpoint, err = listen(p.execute)
	return p, err
}

func (p *Pool) slots() int { return len(p.seats) * p.config.Header.Library.Slots }

// Connect starts the producer, and then the consumers.
func (p *Pool) Connect(ctx context.Context) {
	defer context.AfterFunc(ctx, p.end)()
	if !p.isLock {
		producer, err := p.cohort.NewProducer(p.config.Library.Producers())
		if p.producer = &producer; err != nil {
			if ctx.Err() == nil {
				p.halt(fmt.Errorf("the producer did not start: %w", err))
			}
			return
		}
	}
	var kept context.Context
	p.began = time.Now()
	kept, p.dismiss = context.WithCancel(p.halted)
	for seat := range p.seats {
		p.keepers.Go(func() { p.keep(kept, seat) })
	}
	gone := make(chan struct{})
	p.watching.Go(func() { p.watch(gone) })
	go func() {
		<-kept.Done()
		p.keepers.Wait()
		close(gone)
	}()
}

// Run applies the load, lets the consumers finish what they have, and stops them.
func (p *Pool) Run(ctx context.Context) error {
	load := p.config.Agents.Load
	ctx, cancel := context.WithTimeout(ctx, load.Duration()-p.config.Agents.Clock.Now())
	defer cancel()
	defer context.AfterFunc(p.halted, cancel)()
	defer context.AfterFunc(ctx, p.end)()
	var running sync.WaitGroup
	if !p.isLock && p.life.Err() == nil {
		running.Go(func() { p.producer.Run(ctx) })
		running.Go(func() { p.flood(ctx) })
	}
	running.Go(func() { p.obey(ctx) })
	running.Go(func() { p.awaitFirst(ctx) })
	<-ctx.Done()
	running.Wait()
	close(p.hurry)
	// What has been fetched runs now, so that stopping the consumers puts few jobs in doubt.
	for seen, left := ^uint32(0), 8; !p.isLock && left > 0 && seen != p.executions.Load(); left-- {
		seen = p.executions.Load()
		sleep(p.halted, min(p.lease/4, time.Second))
	}
	p.stop()
	return context.Cause(p.halted)
}

// flood creates a job for each that succeeds, in the phases that ask for the greatest rate.
func (p *Pool) flood(ctx context.Context) {
	load := p.config.Agents.Load
	ticker := time.NewTicker(min(load.Poll, p.lease))
	defer ticker.Stop()
	for {
		wanted := 1
		select {
		case <-ctx.Done():
			return
		case <-p.freed:
		case <-ticker.C:
			// Failures and slots that stand idle give no token.
			wanted = p.slots() - p.open()
		}
		phase, _ := load.At(p.config.Agents.Clock.Now())
		for ; phase.Floods() && wanted > 0 && p.executions.Load() > 0 && ctx.Err() == nil; wanted-- {
			p.producer.Add()
		}
		if phase.Floods() && p.executions.Load() == 0 {
			p.producer.Add()
		}
	}
}

// open counts the executions in progress.
func (p *Pool) open() (count int) {
	for seat := range p.seats {
		if c := p.seats[seat].Load(); c != nil {
			count += int(c.open.Load())
		}
	}
	return count
}

// awaitFirst ends a run whose consumers never call the handler. Among several cohorts,
// one may rightly get nothing, and so may one that is started again late in the load.
func (p *Pool) awaitFirst(ctx context.Context) {
	began := time.Now()
	sleep(ctx, p.config.Patience)
	waited := time.Since(began)
	stopped := ctx.Err() != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded)
	if p.executions.Load() > 0 || p.config.Agents.Cohorts > 1 || p.config.Source.Incarnation > 0 || stopped || p.seats[0].Load() == nil {
		return
	}
	if said := p.foreign.Load(); said != nil {
		p.halt(errors.New("no job ran: " + *said))
	}
	what := "a job's key"
	if p.isLock {
		what = "LEASESOAK_RUN"
	}
	p.halt(p.seats[0].Load().output.explain(fmt.Errorf("no consumer called the handler in %v: it must POST %s to LEASESOAK_HANDLER", waited.Round(time.Second), what)))
}

func (p *Pool) stop() {
	p.dismiss()
	p.watching.Wait()
}

// Close ends every process that is left.
func (p *Pool) Close() {
	p.halt(context.Canceled)
	p.stop()
	p.endpoint.close()
	if p.producer != nil {
		p.producer.Close()
	}
	// Nothing further is asked of the driver.
	_ = p.config.Library.Close()
}

// sleep ends early with ctx.
func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}
