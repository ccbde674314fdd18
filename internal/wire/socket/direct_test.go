package socket

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"
)

func pair() (near, far net.Conn, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer listener.Close()
	if near, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		far, err = listener.Accept()
	}
	return Direct(near), far, func() { _, _ = near.Close(), far.Close() }, err
}

func TestBehavesAsAnyConnection(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		near, far, stop, err := pair()
		return near, Direct(far), stop, err
	})
}

func TestAResetIsReportedAsTheNetPackageDoes(t *testing.T) {
	near, far := mustPair(t)
	if err := errors.Join(far.(*net.TCPConn).SetLinger(0), far.Close()); err != nil {
		t.Fatal(err)
	}
	_, err := near.Read(make([]byte, 1))
	if failure, is := errors.AsType[*net.OpError](err); !is || failure.Op != "read" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("reading: %v", err)
	}
	if written, err := near.Write([]byte("x")); written != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Errorf("writing: %d, %v", written, err)
	}
}

func mustPair(t *testing.T) (near, far net.Conn) {
	near, far, stop, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return near, far
}

// secure returns the two ends of TLS over a connection.
func secure(t *testing.T, near, far net.Conn) (_, _ net.Conn) {
	borrowed := httptest.NewTLSServer(nil)
	defer borrowed.Close()
	trusting := borrowed.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trusting.ServerName = "127.0.0.1"
	client, server := tls.Client(near, trusting), tls.Server(far, borrowed.TLS)
	go func() { _ = server.Handshake() }()
	if err := client.Handshake(); err != nil {
		t.Fatal(err)
	}
	return client, server
}

func TestAnExchangeSendsAllOfARequestOnce(t *testing.T) {
	// The larger does not fit a socket's buffer.
	for i, size := range []int{100, 16 << 20, 100, 16 << 20} {
		near, far := mustPair(t)
		if i >= 2 {
			near, far = secure(t, near, far)
		}
		request := bytes.Repeat([]byte("0123456789"), size/10)
		got := make([]byte, len(request))
		go func(want []byte) {
			if _, err := io.ReadFull(far, got); err == nil {
				_, _ = fmt.Fprint(far, bytes.Equal(got, want))
			}
		}(bytes.Clone(request))
		if written, read, err := Exchange(near, request, request); written != len(request) || string(request[:read]) != "true" || err != nil {
			t.Errorf("wrote %d of %d, and read %q: %v", written, len(request), request[:read], err)
		}
	}
}

func TestAnExchangeSaysWhetherItsRequestWent(t *testing.T) {
	near, far := mustPair(t)
	expect := func(want int, cause error) {
		t.Helper()
		if written, read, err := Exchange(near, []byte("?"), make([]byte, 1)); written != want || read != 0 || !errors.Is(err, cause) {
			t.Errorf("wrote %d and read %d: %v; want %d and %v", written, read, err, want, cause)
		}
	}
	_ = near.SetDeadline(time.Now())
	expect(0, os.ErrDeadlineExceeded)
	_ = near.SetDeadline(time.Now().Add(time.Second))
	expect(1, os.ErrDeadlineExceeded)
	_ = near.SetDeadline(time.Time{})
	go func() {
		_, _ = io.ReadFull(far, make([]byte, 2))
		_ = errors.Join(far.(*net.TCPConn).SetLinger(0), far.Close())
	}()
	expect(1, syscall.ECONNRESET)
	expect(0, syscall.EPIPE)
}

func TestADeadlineThatWasPutOffEndsNothing(t *testing.T) {
	for name, use := range map[string]func(net.Conn) error{
		"write": func(c net.Conn) error { _, err := c.Write([]byte("?")); return err },
		"read":  func(c net.Conn) error { _, err := c.Read(make([]byte, 1)); return err },
		"look": func(c net.Conn) error {
			raw, _ := c.(syscall.Conn).SyscallConn()
			return raw.Read(func(uintptr) bool { return true })
		},
		"exchange": func(c net.Conn) error { _, _, err := Exchange(c, []byte("?"), make([]byte, 1)); return err },
	} {
		for _, later := range []time.Time{{}, time.Now().Add(time.Hour)} {
			near, far := mustPair(t)
			// The first deadline passes while a read waits, and the second has passed already.
			for _, first := range []time.Duration{5 * time.Millisecond, 0} {
				_, _ = near.SetDeadline(time.Now().Add(first)), near.SetDeadline(later)
				time.AfterFunc(20*time.Millisecond, func() { _, _ = far.Write([]byte("!")) })
				if err := use(near); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}
}
