package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// poolerTurn is how long a connection to a pooler is kept before it is closed. In session
// mode it occupies one of the pooler's few server connections, and other workers and the
// cleanup may be waiting for one.
const poolerTurn = time.Second

// pool shares a few connections among many agents. Unlike pgxpool it dials
// within the caller's deadline and frees a broken connection's place at once,
// so agents behind a partition cannot starve the others.
type pool struct {
	idle chan *connection
	// vacant holds a value for each further connection that may be made.
	vacant   chan struct{}
	target   fabric.Target
	settings map[string]string
	// takesTurns limits each connection to a pooler to [poolerTurn].
	takesTurns bool
	sweeping   sync.Once
	closed     atomic.Bool
}

func newPool(size int, target fabric.Target, settings map[string]string) *pool {
	p := &pool{idle: make(chan *connection, size), vacant: make(chan struct{}, size), target: target, settings: settings, takesTurns: true}
	for range size {
		p.vacant <- struct{}{}
	}
	return p
}

// run makes a call on a pooled connection, and says how long it waited for one.
func (p *pool) run(ctx context.Context, agent fabric.Agent, call *routine, arguments row) (result, time.Duration, error) {
	began := time.Now()
	conn, err := p.acquire(ctx, agent)
	waited := time.Since(began)
	if err != nil {
		return result{}, waited, driverkit.Failed(err)
	}
	defer p.release(conn)
	returned, err := call.run(ctx, conn, arguments)
	return returned, waited, err
}

func (p *pool) acquire(ctx context.Context, agent fabric.Agent) (*connection, error) {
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
func (p *pool) dial(ctx context.Context, agent fabric.Agent) (*connection, error) {
	deadline, limited := ctx.Deadline()
	if !limited {
		deadline = time.Now().Add(serverTimeout)
	}
	dialing, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	made, failed, gone := make(chan *connection), make(chan error, 1), make(chan struct{})
	defer close(gone)
	go func() {
		defer cancel()
		conn, err := connect(dialing, p.target, agent, p.settings)
		if err != nil {
			p.vacant <- struct{}{}
			failed <- err
			return
		}
		if conn.pooled && p.takesTurns {
			conn.turnEnds = time.Now().Add(poolerTurn)
			p.sweeping.Do(func() { go p.sweepUntilClosed() })
		}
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

func (p *pool) release(conn *connection) {
	turnOver := !conn.turnEnds.IsZero() && time.Now().After(conn.turnEnds)
	if conn.IsClosed() || conn.inTransaction() || turnOver || p.closed.Load() {
		conn.close()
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
		time.Sleep(poolerTurn / 4)
		p.sweep()
	}
}

// close ends the idle connections now, and the others when their calls end.
func (p *pool) close() {
	p.closed.Store(true)
	p.sweep()
}
