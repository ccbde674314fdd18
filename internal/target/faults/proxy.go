package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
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
	faults  []Planned
	changed chan struct{} // closed and replaced when faults or closed changes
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
		kind, changed, closed := effectOf(p.faults, agent.Number).kind, p.changed, p.closed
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
	l.apply(effectOf(p.faults, l.agent))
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
func (p *Proxy) Set(fault *Planned) {
	if fault == nil {
		p.SetAll(nil)
		return
	}
	p.SetAll([]Planned{*fault})
}

// SetAll puts the network faults among these in force, and heals any other. Setting
// the same again changes nothing. Once it returns, nothing that a healed fault held
// back can reach the target, unless another fault has the same effect.
func (p *Proxy) SetAll(faults []Planned) {
	next := slices.DeleteFunc(slices.Clone(faults), func(fault Planned) bool { return !fault.OnNetwork() })
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.EqualFunc(next, p.faults, func(a, b Planned) bool { return a.ID() == b.ID() && a.Kind == b.Kind }) {
		return
	}
	lasting := slices.DeleteFunc(p.faults, func(old Planned) bool {
		return !slices.ContainsFunc(next, func(fault Planned) bool { return fault.ID() == old.ID() && fault.Kind == old.Kind })
	})
	p.faults = next
	for l := range p.links {
		if effect := effectOf(next, l.agent); effect != l.effect || effect != effectOf(lasting, l.agent) {
			l.apply(effect)
		}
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

// harshness orders the kinds, since an agent under several faults feels only the worst.
var harshness = []Kind{Delay, LostReply, Partition, Reset}

func effectOf(faults []Planned, agent int) (worst effect) {
	for _, fault := range faults {
		harsher := cmp.Or(slices.Index(harshness, fault.Kind)-slices.Index(harshness, worst.kind), cmp.Compare(fault.Delay, worst.delay))
		if fault.Affects(agent) && harsher > 0 {
			worst = effect{fault.Kind, fault.Delay}
		}
	}
	return worst
}
