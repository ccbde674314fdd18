package postgres

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

// connection is a session and the statements prepared in it.
type connection struct {
	*pgconn.PgConn
	prepared map[string]*pgconn.StatementDescription
}

// connect logs in as the agent, through its faults.
func connect(ctx context.Context, target fabric.Target, agent fabric.Agent, settings map[string]string) (*connection, error) {
	config, err := parseURL(target.URL(agent))
	if err != nil {
		return nil, err
	}
	if config.Password, err = driverkit.Password(ctx, target, agent, config.Password); err != nil {
		return nil, err
	}
	for name, value := range settings {
		// The URL may change any setting but the one that keeps the run in its schema.
		if _, inURL := config.RuntimeParams[name]; !inURL || name == "search_path" {
			config.RuntimeParams[name] = value
		}
	}
	if target.TLS != nil {
		config.TLSConfig = driverkit.TLS(target, config.Host)
		for _, fallback := range config.Fallbacks {
			fallback.TLSConfig = driverkit.TLS(target, fallback.Host)
		}
	}
	var established atomic.Bool
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		switch {
		case established.Load():
			// pgconn dials again to cancel a statement, which would hide what the
			// statement does when its caller has gone.
			return nil, errors.ErrUnsupported
		case network == "unix":
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return target.Dial(ctx, agent, address)
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, sortError(err)
	}
	established.Store(true)
	return &connection{conn, map[string]*pgconn.StatementDescription{}}, nil
}

func parseURL(text string) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig(text)
	if err != nil {
		// The library's message quotes the URL, and cannot always find the password in it.
		return nil, errors.New("target.url is not of the form postgres://user:password@host:port/database?sslmode=..., or names a file that cannot be read")
	}
	return config, nil
}

func (c *connection) prepare(ctx context.Context, next statement) (*pgconn.StatementDescription, error) {
	if description, known := c.prepared[next.name]; known {
		return description, nil
	}
	description, err := c.Prepare(ctx, next.name, next.sql, nil)
	if err != nil {
		return nil, err
	}
	c.prepared[next.name] = description
	return description, nil
}

// close says goodbye if the session is sound, and never waits for the server.
func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = c.Close(ctx)
	_ = c.Conn().Close()
}

// pool shares a few connections among many agents. Unlike pgxpool it dials
// within the caller's deadline and frees a broken connection's place at once,
// so agents behind a partition cannot starve the others.
type pool struct {
	// places holds a connection, or nil, for each place that is not in use.
	places   chan *connection
	target   fabric.Target
	settings map[string]string
	closed   atomic.Bool
}

func newPool(size int, target fabric.Target, settings map[string]string) *pool {
	p := &pool{places: make(chan *connection, size), target: target, settings: settings}
	for range size {
		p.places <- nil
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
	// Waiters are served in order. If each could wait until its deadline, a long
	// queue would start every call too late, and each would break its connection.
	waiting := ctx
	if deadline, limited := ctx.Deadline(); limited {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	select {
	case <-waiting.Done():
		return nil, errors.New("no pooled connection came free in time")
	case conn := <-p.places:
		if conn != nil {
			return conn, nil
		}
	}
	conn, err := connect(ctx, p.target, agent, p.settings)
	if err != nil {
		p.places <- nil
	}
	return conn, err
}

func (p *pool) release(conn *connection) {
	const idle = 'I'
	if conn.IsClosed() || conn.TxStatus() != idle || p.closed.Load() {
		conn.close()
		conn = nil
	}
	p.places <- conn
}

// close ends the idle connections now, and the others when their calls end.
func (p *pool) close() {
	p.closed.Store(true)
	for range cap(p.places) {
		select {
		case conn := <-p.places:
			if conn != nil {
				conn.close()
			}
			p.places <- nil
		default:
		}
	}
}
