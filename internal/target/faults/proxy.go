package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"

	"github.com/leasesoak/leasesoak/fabric"
)

// Proxy carries one cohort's TCP connections, and puts network faults in their
// way. It passes bytes unread, so TLS goes through. It is safe for concurrent use.
//
// It is not toxiproxy because that accepts before it dials, which turns "the
// target is down" (surely no effect) into a broken connection (unknown), and
// picks its victims by connection, not by agent.
type Proxy struct {
	listener *net.TCPListener
	pairing  sync.Mutex
	carriers sync.WaitGroup

	mu      sync.Mutex
	fault   *Planned
	changed chan struct{} // closed and replaced when fault or closed changes
	links   map[*link]struct{}
	closed  bool
}

// NewProxy starts a proxy on loopback, with no fault in force.
func NewProxy() (*Proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("start the fault proxy: %w", err)
	}
	return &Proxy{listener: listener, changed: make(chan struct{}), links: map[*link]struct{}{}}, nil
}

// Dial is a [fabric.Target.Dialer]. It fails as a direct dial would.
func (p *Proxy) Dial(ctx context.Context, agent fabric.Agent, address string) (net.Conn, error) {
	if err := p.admit(ctx, agent); err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	upstream, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	near, far, err := p.socketPair()
	if err == nil {
		if err = p.carry(newLink(agent.Number, far, upstream.(*net.TCPConn))); err == nil {
			return near, nil
		}
		near.Close()
		far.Close()
	}
	upstream.Close()
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
}

// admit waits out a partition, as a connection attempt across one does.
func (p *Proxy) admit(ctx context.Context, agent fabric.Agent) error {
	for {
		p.mu.Lock()
		kind, changed, closed := p.effectOn(agent.Number).kind, p.changed, p.closed
		p.mu.Unlock()
		switch {
		case closed:
			return net.ErrClosed
		case kind == Reset:
			return syscall.ECONNRESET
		case kind != Partition:
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// socketPair returns the two ends of a new loopback connection.
func (p *Proxy) socketPair() (near, far *net.TCPConn, err error) {
	p.pairing.Lock()
	defer p.pairing.Unlock()
	near, err = net.DialTCP("tcp", nil, p.listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, nil, err
	}
	for {
		if far, err = p.listener.AcceptTCP(); err != nil {
			return nil, nil, errors.Join(err, near.Close())
		}
		if far.RemoteAddr().String() == near.LocalAddr().String() {
			return near, far, nil
		}
		far.Close() // a stranger found the port
	}
}

func (p *Proxy) carry(l *link) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return net.ErrClosed
	}
	l.apply(p.effectOn(l.agent))
	p.links[l] = struct{}{}
	p.carriers.Go(func() {
		l.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	})
	return nil
}

// Set puts a network fault in force, or heals with nil or any other fault.
// Setting the same fault again changes nothing. Once it returns, nothing that
// the previous fault held back can reach the target.
func (p *Proxy) Set(fault *Planned) {
	var next *Planned
	if fault != nil && fault.OnNetwork() {
		next = new(*fault)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if next == p.fault || next != nil && p.fault != nil && next.Index == p.fault.Index && next.Kind == p.fault.Kind {
		return
	}
	p.fault = next
	for l := range p.links {
		l.apply(p.effectOn(l.agent))
	}
	p.announce()
}

// Close cuts every connection and stops the proxy.
func (p *Proxy) Close() {
	p.listener.Close()
	p.mu.Lock()
	p.closed = true
	for l := range p.links {
		l.cut()
	}
	p.announce()
	p.mu.Unlock()
	p.carriers.Wait()
}

func (p *Proxy) announce() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Proxy) effectOn(agent int) effect {
	if p.fault == nil || !p.fault.Affects(agent) {
		return effect{}
	}
	return effect{p.fault.Kind, p.fault.Delay}
}
