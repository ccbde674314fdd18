package httpconn

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	// A connection that answered this recently is used without asking the kernel about it.
	freshFor = 2 * time.Millisecond
	// No server is taken to close idle connections sooner than this.
	shortestIdleTimeout = time.Second
)

// link is a place for one connection, and what was learned from those before.
type link struct {
	conn net.Conn
	// socket is nil where the dialer's connection does not show one.
	socket   syscall.RawConn
	lastUsed time.Time
	// maxIdle, if known, is a little less than the server's idle timeout. A
	// request sent just as the server closes would have an unknown outcome.
	maxIdle time.Duration
	replica string
}

func (l *link) connect(ctx context.Context, client *Client) error {
	l.close()
	ctx, cancel := Bound(ctx)
	defer cancel()
	conn, err := client.pool.target.Dial(ctx, client.agent, client.endpoint.address)
	if err != nil {
		return err
	}
	if plain, ok := conn.(syscall.Conn); ok {
		l.socket, _ = plain.SyscallConn()
	}
	if config := client.endpoint.tls; config != nil {
		secure := tls.Client(conn, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return err
		}
		conn = secure
	}
	l.conn, l.lastUsed = conn, time.Now()
	return nil
}

func (l *link) close() {
	if secure, ok := l.conn.(*tls.Conn); ok {
		// Saying goodbye in TLS can block for seconds on a stalled peer.
		l.conn = secure.NetConn()
	}
	if l.conn != nil {
		_ = l.conn.Close()
	}
	l.conn, l.socket = nil, nil
}

// usable reports whether the connection is there and the server has not left it.
func (l *link) usable(now time.Time) bool {
	idle := now.Sub(l.lastUsed)
	if l.conn == nil || (l.maxIdle > 0 && idle > l.maxIdle) {
		return false
	}
	return idle < freshFor || l.silent()
}

// silent reports whether there is nothing to read. Between requests, anything
// to read is the server's close or a reply that nobody asked for.
func (l *link) silent() bool {
	var one [1]byte
	if l.socket == nil {
		_ = l.conn.SetReadDeadline(time.Now().Add(100 * time.Microsecond))
		_, err := l.conn.Read(one[:])
		return errors.Is(err, os.ErrDeadlineExceeded)
	}
	var peeked error
	err := l.socket.Control(func(fd uintptr) { _, peeked = syscall.Read(int(fd), one[:]) })
	return err == nil && errors.Is(peeked, syscall.EAGAIN)
}

// send writes a request, and waits until there is something to read or the
// connection fails. A read straight after the write would nearly always find
// nothing, at the price of a system call.
func (l *link) send(request []byte) (written int, err error) {
	sent := false
	if l.socket != nil {
		// Writing inside Read means that no arrival falls before the wait begins.
		// Whatever ends the wait, the read that follows reports it.
		_ = l.socket.Read(func(uintptr) (done bool) {
			if sent {
				return true
			}
			sent = true
			written, err = l.conn.Write(request)
			return err != nil
		})
	}
	if !sent {
		return l.conn.Write(request)
	}
	return written, err
}

func (l *link) noteReply(keepAlive []byte) {
	l.lastUsed = time.Now()
	if _, rest, found := bytes.Cut(keepAlive, []byte("timeout=")); found {
		digits, _, _ := bytes.Cut(rest, []byte(","))
		if seconds, err := strconv.ParseUint(string(digits), 10, 16); err == nil {
			l.maxIdle = time.Duration(seconds) * time.Second * 9 / 10
		}
	}
}

// noteFailure learns the idle timeout of a server that does not announce one, from a
// request that was sent just as the server closed the connection.
func (l *link) noteFailure(sent time.Time, err error) {
	if idle := sent.Sub(l.lastUsed); idle >= shortestIdleTimeout*9/10 && errors.Is(err, errClosed) {
		l.maxIdle = idle * 9 / 10
	}
}

func (l *link) noteReplica(name []byte, client *Client) {
	if string(name) != l.replica {
		l.replica = client.Quote(string(name))
	}
}
