package sqlqueue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// sweepEvery is how often idle connections are looked over.
const sweepEvery = 250 * time.Millisecond

// pool shares a few connections among many agents. Unlike the libraries' pools it dials
// within the caller's deadline and frees a broken connection's place at once,
// so agents behind a partition cannot starve the others.
type pool struct {
	idle chan Conn
	// vacant holds a value for each further connection that may be made.
	vacant   chan struct{}
	connect  func(context.Context, fabric.Agent) (Conn, error)
	sweeping sync.Once
	closed   atomic.Bool
}

func newPool(size int, connect func(context.Context, fabric.Agent) (Conn, error)) *pool {
	p := &pool{idle: make(chan Conn, size), vacant: make(chan struct{}, size), connect: connect}
	for range size {
		p.vacant <- struct{}{}
	}
	return p
}

// run makes a call on a pooled connection, and says how long it waited for one.
func (p *pool) run(ctx context.Context, agent fabric.Agent, call *routine, in input) (result, time.Duration, error) {
	began := monotonic.Elapsed()
	conn, err := p.acquire(ctx, agent)
	waited := monotonic.Elapsed() - began
	if err != nil {
		return result{}, waited, driverkit.Failed(err)
	}
	defer p.release(conn)
	returned, err := call.run(ctx, conn, in)
	return returned, waited, err
}

func (p *pool) acquire(ctx context.Context, agent fabric.Agent) (Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case conn := <-p.idle:
		return conn, nil
	default:
	}
	// Waiters are served in order. If each could wait until its deadline, a long
	// queue would start every call too late, and each would break its connection.
	var tooLate <-chan time.Time
	if deadline, limited := ctx.Deadline(); limited {
		tooLate = time.After(time.Until(deadline) / 2)
	}
	select {
	case conn := <-p.idle:
		return conn, nil
	case <-p.vacant:
		return p.dial(ctx, agent)
	case <-tooLate:
	case <-ctx.Done():
	}
	return nil, errors.New("no pooled connection came free in time")
}

// dial opens a connection for a free place in the pool. A full pooler keeps the login
// waiting, so the caller takes any connection that comes free meanwhile, and leaves the
// new one to the next caller.
func (p *pool) dial(ctx context.Context, agent fabric.Agent) (Conn, error) {
	deadline, limited := ctx.Deadline()
	if !limited {
		deadline = time.Now().Add(ServerTimeout)
	}
	dialing, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	made, failed, gone := make(chan Conn), make(chan error, 1), make(chan struct{})
	defer close(gone)
	go func() {
		defer cancel()
		conn, err := p.connect(dialing, agent)
		if err != nil {
			p.vacant <- struct{}{}
			failed <- err
			return
		}
		p.sweeping.Do(func() { go p.sweepUntilClosed() })
		select {
		case made <- conn:
		case <-gone:
			p.release(conn)
		}
	}()
	select {
	case conn := <-made:
		return conn, nil
	case conn := <-p.idle:
		return conn, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, errors.New("no connection was made in time; behind a pooler that has none to spare, lower target.options.connections")
	}
}

func (p *pool) release(conn Conn) {
	if conn.Spent() || conn.InTransaction() || p.closed.Load() {
		conn.Disconnect()
		p.vacant <- struct{}{}
		return
	}
	p.idle <- conn
	if p.closed.Load() {
		p.sweep() // The pool closed just now.
	}
}

// sweep closes the idle connections that would not be kept after a call.
func (p *pool) sweep() {
	for range len(p.idle) {
		select {
		case conn := <-p.idle:
			p.release(conn)
		default:
		}
	}
}

func (p *pool) sweepUntilClosed() {
	for !p.closed.Load() {
		time.Sleep(sweepEvery)
		p.sweep()
	}
}

// close ends the idle connections now, and the others when their calls end.
func (p *pool) close() {
	p.closed.Store(true)
	p.sweep()
}
