// Package mcpwire is a thin MCP client for streamable HTTP and stdio, in both
// eras of the protocol. It never resends, shows the raw wire, and checks every
// reply against the protocol's rules. An error wraps [fabric.ErrFailed] where
// the server surely did not act.
//
// It knows no tool, and nothing of tasks or leases.
package mcpwire

import (
	"context"
	"errors"
	"sync"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

// Dialer makes sessions with one target. It is safe for concurrent use.
type Dialer struct {
	target fabric.Target
	// pool is nil for a target on stdio.
	pool *httpconn.Pool
	// clocks has one for each endpoint, or one for all processes.
	clocks []serverClock

	mu        sync.Mutex
	processes map[*process]struct{}
	closed    bool
}

// NewDialer checks a target. With connections above zero, HTTP sessions take
// turns on that many connections; otherwise each has its own.
func NewDialer(target fabric.Target, connections int) (*Dialer, error) {
	dialer := &Dialer{target: target, clocks: make([]serverClock, max(1, len(target.URLs))), processes: map[*process]struct{}{}}
	if (len(target.URLs) > 0) == (len(target.Command) > 0) {
		return nil, errors.New("an MCP target needs either a URL or a command")
	}
	if len(target.Command) > 0 {
		return dialer, nil
	}
	var err error
	dialer.pool, err = httpconn.NewPool(target, connections)
	return dialer, err
}

// Connect returns a session on which nothing has been sent. On stdio it starts
// a process, with the agent's name for {agent} in its arguments.
func (d *Dialer) Connect(ctx context.Context, agent fabric.Agent) (*Session, error) {
	session := d.newSession(agent)
	var err error
	if d.pool != nil {
		session.http, err = d.pool.Open(ctx, agent)
	} else {
		session.process, err = d.start(agent)
	}
	if err != nil {
		return nil, err
	}
	return session, nil
}

func (d *Dialer) newSession(agent fabric.Agent) *Session {
	return &Session{Limit: MaxReply, dialer: d, agent: agent, clock: &d.clocks[agent.Number%len(d.clocks)]}
}

func (d *Dialer) start(agent fabric.Agent) (*process, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, errors.New("the driver is closed")
	}
	started, err := startProcess(d.target.Command, agent, func(ended *process) {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.processes, ended)
	})
	if err == nil {
		d.processes[started] = struct{}{}
	}
	return started, err
}

// Close ends every process that is still running, and the shared connections.
func (d *Dialer) Close() {
	if d.pool != nil {
		d.pool.Close()
	}
	var stopping sync.WaitGroup
	d.mu.Lock()
	d.closed = true
	for running := range d.processes {
		stopping.Go(running.stop)
	}
	d.mu.Unlock()
	stopping.Wait()
}
