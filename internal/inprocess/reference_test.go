package inprocess_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/inprocess"
)

// pipes is a network in memory, so that the real driver and the real server
// can run in virtual time.
type pipes struct {
	accepted chan net.Conn
	closed   context.Context
	close    context.CancelFunc
}

func (p pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func (p pipes) Close() error {
	p.close()
	return nil
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.closed.Done():
		return nil, net.ErrClosed
	}
}

func (p pipes) dial(context.Context, fabric.Agent, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.accepted <- far
	return near, nil
}

// soakReference soaks a reference server with the given flaws over MCP.
func soakReference(t *testing.T, load func(time.Duration) agents.Load, flaws ...string) (found *inprocess.Findings) {
	synctest.Test(t, func(t *testing.T) {
		// A call takes time, or no two could overlap.
		server, err := reference.New(reference.Options{Flaws: flaws, ServiceTime: 100 * time.Microsecond})
		if err != nil {
			t.Fatal(err)
		}
		defer server.Close()
		network := pipes{accepted: make(chan net.Conn)}
		network.closed, network.close = context.WithCancel(t.Context())
		var serving sync.WaitGroup
		t.Cleanup(serving.Wait)
		serving.Go(func() { _ = server.Serve(t.Context(), network) })

		driver, err := mcp.New(fabric.Target{URLs: []string{"http://127.0.0.1/mcp"}, Dialer: network.dial}, mcp.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer driver.Close()
		found, err = inprocess.Soak(t.Context(), driver, inprocess.Config{Run: fabric.Run{ID: "test", Lease: time.Second}, Seed: 1, Load: load})
		if err != nil {
			t.Fatal(err)
		}
	})
	return found
}
