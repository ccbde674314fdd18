package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/target/faketime"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const (
	// termGrace is how long a consumer has between SIGTERM and SIGKILL, as on Kubernetes.
	termGrace = 30 * time.Second
	// lastGrace is the same when the load is over, and no execution takes any time.
	lastGrace = 10 * time.Second
	// lateRequests is how long after its end a consumer's last requests are still taken.
	lateRequests = 30 * time.Second
	// mostRetries is how often a consumer is started again while none has run a job.
	mostRetries = 30
)

// consumer is one process of the library.
type consumer struct {
	id     history.AgentID
	child  *process.Child
	output *output
	// open counts its executions.
	open atomic.Int32
	// frozen, if set, holds its answers back until it is closed.
	frozen atomic.Pointer[chan struct{}]
	// undergoing is the pause, the term or the clock fault in force, and skew how far that moves its clock.
	undergoing atomic.Uint32
	skew       atomic.Int64
	// clock is nil unless a fault may move it.
	clock   *faketime.Clock
	strikes chan faults.Planned
	// starvation belongs to the watcher.
	starvation process.Starvation
}

// keep has a consumer run in a seat until ctx ends, and replaces each that is gone.
func (p *Pool) keep(ctx context.Context, seat int) {
	for session := 0; ctx.Err() == nil; session++ {
		c, err := p.launch(ctx, seat, session)
		if err != nil {
			if ctx.Err() == nil {
				p.halt(fmt.Errorf("cannot start a consumer: %w", err))
			}
			return
		}
		p.seats[seat].Store(c)
		empty := p.attend(ctx, c)
		c.clock.Close()
		sleep(ctx, empty)
	}
}

func (p *Pool) launch(ctx context.Context, seat, session int) (*consumer, error) {
	share := p.config.Agents
	c := &consumer{id: p.config.Source.Agent(seat, session), strikes: make(chan faults.Planned), starvation: process.Starvation{Limit: p.lease / 4}}
	agent := fabric.Agent{Name: c.id.String(), Number: share.Position + seat*share.Cohorts}
	cmd, mask, err := p.config.Library.Consumer(ctx, fabric.Run{ID: share.Keys.Run, Lease: p.lease}, agent)
	if err != nil {
		return nil, err
	}
	c.output = &output{name: agent.Name, to: p.config.Output, redact: func(text string) string { return mask(p.config.Redact(text)) }}
	url, withdraw := p.endpoint.admit(c)
	cmd.Env = append(cmd.Env, "LEASESOAK_HANDLER="+url, "LEASESOAK_CONCURRENCY="+strconv.Itoa(p.config.Header.Library.Slots))
	cmd.Stdout, cmd.Stderr = c.output, c.output
	c.output.note("starting")
	if p.config.MovesClocks {
		c.clock, err = faketime.New()
	}
	if err == nil {
		c.child, err = c.clock.Start(cmd)
	}
	if err != nil {
		c.clock.Close()
		withdraw()
		return nil, err
	}
	go func() {
		<-c.child.Done()
		c.output.flush()
		time.AfterFunc(lateRequests, withdraw)
	}()
	return c, nil
}

// attend does to a consumer what it is told to, until it has ended. It returns how
// long the seat is then to stay empty.
func (p *Pool) attend(ctx context.Context, c *consumer) time.Duration {
	for {
		select {
		case <-ctx.Done():
			p.terminate(c, lastGrace)
			return 0
		case <-c.child.Done():
			p.crashed(c)
			return p.lease / 2
		case fault := <-c.strikes:
			began := time.Now()
			switch fault.Kind {
			case faults.Pause:
				p.pause(ctx, c, fault.For)
				continue
			case faults.Clock:
				p.moveClock(ctx, c, fault)
				continue
			case faults.Kill:
				p.kill(c)
			default:
				p.terminate(c, termGrace)
			}
			return fault.For - time.Since(began)
		}
	}
}

// crashed takes a consumer that ended by itself. Some do when their broker goes away,
// and count on being started again.
func (p *Pool) crashed(c *consumer) {
	p.record(c, history.Crash, p.lease)
	how := cmp.Or(c.child.Wait(), errors.New("exit status 0; it must stay in the foreground"))
	err := c.output.explain(fmt.Errorf("a consumer ended by itself (%w)", how))
	// Only at the run's start does one exit show a program that cannot work.
	atStart := !p.config.Settles && p.config.Source.Incarnation == 0 && time.Since(p.began) < p.config.Patience
	if crashes := int(p.crashes.Add(1)); p.executions.Load() == 0 && (atStart || crashes > mostRetries*len(p.seats)) {
		p.halt(err)
	}
	p.config.Recorder.Trouble(err.Error())
}

// record notes an event that began a while ago. The watcher's hold keeps that time open.
func (p *Pool) record(c *consumer, event history.Event, since time.Duration) {
	noted := history.Record{Event: event, Agent: c.id}
	if event == history.Clock {
		noted.By = time.Duration(c.skew.Load())
	}
	p.config.Recorder.Event(noted, since, 0)
}

func (c *consumer) freeze() (thaw func()) {
	thawed := make(chan struct{})
	c.frozen.Store(&thawed)
	return func() { close(thawed) }
}

// undergo records an event from now until the returned function is called.
func (p *Pool) undergo(c *consumer, event history.Event) (over func()) {
	c.output.note(event.String())
	p.record(c, event, 0)
	c.undergoing.Store(uint32(event))
	return func() {
		p.record(c, event, p.tick())
		c.undergoing.Store(uint32(history.NoEvent))
	}
}

func (p *Pool) pause(ctx context.Context, c *consumer, length time.Duration) {
	defer p.undergo(c, history.Pause)()
	defer c.freeze()()
	p.signal(c, syscall.SIGSTOP)
	sleep(ctx, length)
	p.signal(c, syscall.SIGCONT)
}

// moveClock ends early if the consumer does, so that its crash is recorded in time.
func (p *Pool) moveClock(ctx context.Context, c *consumer, fault faults.Planned) {
	c.skew.Store(int64(fault.By))
	defer p.undergo(c, history.Clock)()
	move, err := c.clock.Move(c.child, fault.By, fault.DriftTime())
	if err == nil {
		select {
		case <-ctx.Done():
		case <-c.child.Done():
		case <-time.After(fault.For):
		}
		err = move.Undo()
	}
	if err != nil && ctx.Err() == nil {
		p.halt(fmt.Errorf("the fault %q did not take hold, since %w", fault, err))
	}
}

func (p *Pool) kill(c *consumer) {
	c.output.note("kill")
	// A request that outlives its consumer came through another process.
	time.AfterFunc(p.lease, c.freeze())
	p.record(c, history.Kill, 0)
	began := time.Now()
	p.signal(c, syscall.SIGKILL)
	c.child.Kill()
	p.record(c, history.Kill, time.Since(began))
}

// terminate signals the first process alone, as a deploy does: a pool's children would die of it.
func (p *Pool) terminate(c *consumer, grace time.Duration) {
	defer p.undergo(c, history.Term)()
	hadChildren := c.child.HasDescendants()
	// It may have ended already.
	_ = syscall.Kill(c.child.Pid(), syscall.SIGTERM)
	select {
	case <-c.child.Done():
		// A shell dies of the signal and does not pass it on. The worker is then killed with its group.
		if exit, is := errors.AsType[*exec.ExitError](c.child.Wait()); is && hadChildren && !exit.Exited() {
			p.record(c, history.Kill, p.tick())
			p.config.Recorder.Trouble("SIGTERM ended a consumer's first process, so its children were killed: in a script, start the worker with exec")
		}
	case <-p.halted.Done():
		// The run is over, and whatever the consumer still does is of no interest.
		_ = c.child.SignalTree(syscall.SIGKILL)
		c.child.Kill()
	case <-time.After(grace):
		p.kill(c)
	}
}

func (p *Pool) signal(c *consumer, signal syscall.Signal) {
	if err := c.child.SignalTree(signal); err != nil {
		p.halt(fmt.Errorf("cannot signal a consumer: %w", err))
	}
}
