package httpconn

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http2"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

const (
	// No server is taken to close idle connections sooner than this.
	shortestIdleTimeout = time.Second
	// glance is how long a read waits that only looks for what has come already.
	glance = 100 * time.Microsecond
	// http1 is the name of HTTP/1.1 in a TLS handshake.
	http1 = "http/1.1"
)

// link is a place for one connection, and what was learned from those before.
type link struct {
	// plain is the connection under any TLS.
	conn, plain net.Conn
	// framed is set where the connection speaks HTTP/2.
	framed *framedConn
	// socket is nil where the dialer's connection does not show one.
	socket   syscall.RawConn
	lastUsed time.Time
	// maxIdle, if known, is a little less than the server's idle timeout. A
	// request sent just as the server closes would have an unknown outcome.
	maxIdle time.Duration
	replica string
}

func (l *link) connect(ctx context.Context, client *Client) error {
	ctx, cancel := Bound(ctx)
	defer cancel()
	end, version := client.endpoint, client.pool.target.HTTP
	offered := []string{http1}
	if version == fabric.HTTP2 {
		offered = []string{http2.NextProtoTLS}
	} else if end.declinesHTTP1.Load() {
		offered = []string{http1, http2.NextProtoTLS}
	}
	chosen, err := l.dial(ctx, client, offered)
	// Most servers prefer HTTP/2 if it is offered, so it is offered only to one that will not agree to HTTP/1.1.
	if declined := err == nil && chosen == "" || noCommonProtocol(err); declined && end.tls != nil && version == fabric.HTTPAuto && len(offered) == 1 {
		end.declinesHTTP1.Store(true)
		return l.connect(ctx, client)
	}
	switch {
	case err != nil:
	case version == fabric.HTTP2 && end.tls != nil && chosen == "":
		err = errNotHTTP2
	case version == fabric.HTTP2 || chosen == http2.NextProtoTLS:
		conn := l.conn
		stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
		if l.framed, err = startHTTP2(conn); !stop() {
			err = ctx.Err()
		}
	}
	l.lastUsed = monotonic.Now()
	return err
}

// dial returns the protocol that the server chose in the TLS handshake, if it chose one.
func (l *link) dial(ctx context.Context, client *Client, offered []string) (chosen string, err error) {
	l.close()
	conn, err := client.pool.target.Dial(ctx, client.agent, client.endpoint.address)
	if err != nil {
		return "", err
	}
	conn = socket.Direct(conn)
	if raw, ok := conn.(syscall.Conn); ok {
		l.socket, _ = raw.SyscallConn()
	}
	if l.conn, l.plain = conn, conn; client.endpoint.tls == nil {
		return "", nil
	}
	config := client.endpoint.tls.Clone()
	config.NextProtos = offered
	secure := tls.Client(conn, config)
	l.conn, err = secure, secure.HandshakeContext(ctx)
	return secure.ConnectionState().NegotiatedProtocol, err
}

// noCommonProtocol goes by the alert's words, since crypto/tls exports no type for one that it receives.
func noCommonProtocol(err error) bool {
	const noApplicationProtocol = tls.AlertError(120)
	return err != nil && strings.HasSuffix(err.Error(), noApplicationProtocol.Error())
}

func (l *link) close() {
	if l.plain != nil {
		// Saying goodbye in TLS can block for seconds on a stalled peer.
		_ = l.plain.Close()
	}
	l.conn, l.plain, l.socket, l.framed = nil, nil, nil, nil
}

// usable reports whether the connection is there and the server has not left it.
func (l *link) usable(now time.Time) bool {
	idle := now.Sub(l.lastUsed)
	if l.conn == nil || (l.maxIdle > 0 && idle > l.maxIdle) {
		return false
	}
	if l.framed != nil {
		return l.framed.catchUp(func() bool { return idle < socket.FreshFor || l.nothingWaits() })
	}
	return idle < socket.FreshFor || l.silent()
}

// nothingWaits reports whether the socket is known to hold nothing. It takes nothing from it.
func (l *link) nothingWaits() bool {
	var one [1]byte
	var peeked error
	return l.socket != nil && l.socket.Control(func(fd uintptr) { _, _, peeked = syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK) }) == nil &&
		errors.Is(peeked, syscall.EAGAIN)
}

// silent reports whether there is nothing to read. Between requests, anything
// to read is the server's close or a reply that nobody asked for.
func (l *link) silent() bool {
	if l.socket != nil {
		return l.nothingWaits()
	}
	var one [1]byte
	_ = l.conn.SetReadDeadline(time.Now().Add(glance))
	_, err := l.conn.Read(one[:])
	return errors.Is(err, os.ErrDeadlineExceeded)
}

func (l *link) noteReply(now time.Time, keepAlive []byte) {
	l.lastUsed = now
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
