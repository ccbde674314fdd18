package redis

import (
	"context"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

// Before each command the library asks the kernel whether the connection is still there, and sets a
// timer in case it must dial again. That is a tenth of a call's cost, and is left out while the
// connection is fresh.

// freshness belongs to one agent's connection.
type freshness struct {
	answered time.Time
	trusted  atomic.Bool
}

// begin returns the context for a command, after which end must be called.
func (f *freshness) begin(ctx context.Context) context.Context {
	deadline, only := driverkit.OnlyDeadline(ctx)
	if !only || time.Since(f.answered) > socket.FreshFor {
		return ctx
	}
	f.trusted.Store(true)
	return socketDeadline{context.Background(), deadline}
}

func (f *freshness) end(err error) {
	if f.trusted.Store(false); err == nil {
		f.answered = monotonic.Now()
	} else {
		f.answered = time.Time{}
	}
}

// socketDeadline is never done: its deadline is left to the socket.
type socketDeadline struct {
	context.Context
	deadline time.Time
}

func (c socketDeadline) Deadline() (time.Time, bool) { return c.deadline, true }

// watch returns the connection in a form that the library does not look into while it is trusted.
func (f *freshness) watch(conn net.Conn) net.Conn {
	if raw, plain := conn.(syscall.Conn); plain {
		return watchedConn{conn, raw, f}
	}
	return conn
}

type watchedConn struct {
	net.Conn
	socket    syscall.Conn
	freshness *freshness
}

func (c watchedConn) SyscallConn() (syscall.RawConn, error) {
	if c.freshness.trusted.Load() {
		return unseenSocket{}, nil
	}
	return c.socket.SyscallConn()
}

type unseenSocket struct{}

func (unseenSocket) Control(func(uintptr)) error    { return nil }
func (unseenSocket) Read(func(uintptr) bool) error  { return nil }
func (unseenSocket) Write(func(uintptr) bool) error { return nil }
