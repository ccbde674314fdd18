package mesh

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Cut holds back what passes between one network and the others, the host's aside.
type Cut struct {
	mesh    *Mesh
	network int
	in, out bool
	mended  chan struct{}
	held    atomic.Bool
}

// cuts are those in force.
type cuts struct {
	sync.Mutex
	all map[*Cut]bool
}

// Cut holds back the bytes that go in to a network, out of it, or both. Not even the
// end of a connection crosses.
func (m *Mesh) Cut(network int, in, out bool) *Cut {
	cut := &Cut{mesh: m, network: network, in: in, out: out, mended: make(chan struct{})}
	m.cuts.Lock()
	defer m.cuts.Unlock()
	if m.cuts.all == nil {
		m.cuts.all = map[*Cut]bool{}
	}
	m.cuts.all[cut] = true
	return cut
}

// Mend lets through what was held, as TCP would by sending it again, and reports
// whether there was anything. Call it once.
func (c *Cut) Mend() (heldAny bool) {
	c.mesh.cuts.Lock()
	defer c.mesh.cuts.Unlock()
	delete(c.mesh.cuts.all, c)
	close(c.mended)
	return c.held.Load()
}

// inTheWay returns a cut that holds traffic from one network to another, if there is one.
func (c *cuts) inTheWay(from, to int) (found *Cut) {
	if from == host || to == host {
		return nil
	}
	c.Lock()
	defer c.Unlock()
	for cut := range c.all {
		if cut.in && cut.network == to || cut.out && cut.network == from {
			cut.held.Store(true)
			found = cut
		}
	}
	return found
}

// awaitWay returns once traffic may pass, and reports whether it had to wait.
func (m *Mesh) awaitWay(from, to int) (waited bool) {
	for cut := m.cuts.inTheWay(from, to); cut != nil; cut = m.cuts.inTheWay(from, to) {
		select {
		case <-cut.mended:
			waited = true
		case <-m.life.Done():
			return true
		}
	}
	return waited
}

// relay carries one connection to the address that its caller asked for.
func (m *Mesh) relay(caller *net.TCPConn, from, to int) {
	defer caller.Close()
	// A connection that was begun across a cut would never have been made.
	if m.awaitWay(from, to) {
		reset(caller)
		return
	}
	callee, err := m.networks[to].dial(m.life, caller.LocalAddr().(*net.TCPAddr).AddrPort())
	if err != nil {
		reset(caller)
		return
	}
	defer callee.Close()
	defer context.AfterFunc(m.life, func() { reset(caller); reset(callee) })()
	var replies sync.WaitGroup
	replies.Go(func() { m.carry(callee, caller, to, from) })
	m.carry(caller, callee, from, to)
	replies.Wait()
}

// carry passes one direction of a connection on, and then its end.
func (m *Mesh) carry(source, sink *net.TCPConn, from, to int) {
	buffer := make([]byte, 16<<10)
	for {
		count, err := source.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		m.awaitWay(from, to)
		switch {
		case errors.Is(err, io.EOF):
			_ = sink.CloseWrite()
			return
		case err != nil:
			reset(sink)
			return
		}
		if _, err := sink.Write(buffer[:count]); err != nil {
			// The other direction reads the same failure, and passes it on.
			return
		}
	}
}

// reset closes a connection so that the other side does not take it for a clean end.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}
