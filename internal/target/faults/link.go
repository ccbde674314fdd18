package faults

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	chunkSize = 4096
	// maxDelayed bounds the chunks that wait in one direction of a link.
	maxDelayed = 256
)

// effect is what the fault in force does to one agent. Its zero value is nothing.
type effect struct {
	kind  Kind
	delay time.Duration
}

// link is one agent's connection to the target.
type link struct {
	agent             int
	toAgent, toTarget *net.TCPConn
	gone              chan struct{}
	goneOnce          sync.Once

	mu     sync.Mutex
	effect effect
	lifted chan struct{} // closed when the effect ends
	// lost says that bytes were dropped, so the stream must never go on.
	lost bool
	// heldRequests counts the delayed chunks on their way to the target.
	heldRequests int
}

func newLink(agent int, toAgent, toTarget *net.TCPConn) *link {
	return &link{agent: agent, toAgent: toAgent, toTarget: toTarget, gone: make(chan struct{}), lifted: make(chan struct{})}
}

// apply ends the effect in force and begins another.
func (l *link) apply(next effect) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost || l.heldRequests > 0 || next.kind == Reset {
		l.cut()
	}
	close(l.lifted)
	l.effect, l.lifted = next, make(chan struct{})
}

// cut resets both connections, so that neither side mistakes it for a clean end.
func (l *link) cut() {
	_ = l.toAgent.SetLinger(0)
	_ = l.toTarget.SetLinger(0)
	l.close()
}

func (l *link) close() {
	l.toTarget.Close()
	l.toAgent.Close()
	l.goneOnce.Do(func() { close(l.gone) })
}

// run carries bytes until the agent disconnects or the link is cut.
func (l *link) run() {
	var replies sync.WaitGroup
	replies.Go(func() {
		err := (&direction{link: l, from: l.toTarget, to: l.toAgent}).run()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.lost || !errors.Is(err, io.EOF) {
			l.cut()
			return
		}
		// A full close could reset the connection ahead of the last reply.
		_ = l.toAgent.CloseWrite()
	})
	_ = (&direction{link: l, from: l.toAgent, to: l.toTarget, requests: true}).run()
	l.close()
	replies.Wait()
}

// direction carries the requests of a link, or its replies.
type direction struct {
	*link
	from, to *net.TCPConn
	requests bool
	// delayed and its writer exist only under a delay.
	delayed chan chunk
	writer  sync.WaitGroup
}

// chunk is bytes on their way; with none, it is the end of the stream.
type chunk struct {
	data   []byte
	due    time.Time
	lifted <-chan struct{}
}

// run returns why the stream ended, once the other side may know.
func (n *direction) run() error {
	defer n.flush()
	buffer := make([]byte, chunkSize)
	for {
		count, err := n.from.Read(buffer)
		n.pass(buffer[:count])
		if err != nil {
			return err
		}
	}
}

func (n *direction) pass(data []byte) {
	n.mu.Lock()
	effect, lifted := n.effect, n.lifted
	drop := effect.kind == Partition || effect.kind == LostReply && !n.requests && len(data) > 0
	n.lost = n.lost || drop
	if effect.kind == Delay && n.requests {
		n.heldRequests++
	}
	n.mu.Unlock()

	switch {
	case effect.kind == Partition:
		<-n.gone // not even a disconnect crosses a partition
	case drop:
	case effect.kind == Delay:
		n.hold(chunk{append([]byte(nil), data...), time.Now().Add(effect.delay), lifted})
	default:
		n.flush()
		n.write(data)
	}
}

// hold queues a chunk, so that a message in many pieces is delayed only once.
func (n *direction) hold(next chunk) {
	if n.delayed == nil {
		queue := make(chan chunk, maxDelayed)
		n.delayed = queue
		n.writer.Go(func() {
			for held := range queue {
				n.deliver(held)
			}
		})
	}
	n.delayed <- next
}

func (n *direction) deliver(held chunk) {
	select {
	case <-time.After(time.Until(held.due)):
	case <-held.lifted:
	case <-n.gone:
	}
	n.write(held.data)
	if n.requests {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.heldRequests--
	}
}

// flush waits until nothing is delayed.
func (n *direction) flush() {
	if n.delayed != nil {
		close(n.delayed)
		n.delayed = nil
		n.writer.Wait()
	}
}

// write ignores failure: the other lane reads from the same broken connection,
// and ends the link after passing on what had arrived.
func (n *direction) write(data []byte) {
	if len(data) > 0 {
		_, _ = n.to.Write(data)
	}
}
