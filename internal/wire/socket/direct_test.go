package socket

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync/atomic"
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

func TestAQuestionIsSentOnceAndWaitsForItsAnswer(t *testing.T) {
	near, far := mustPair(t)
	var answered atomic.Bool
	go func() {
		if _, err := far.Read(make([]byte, 1)); err == nil {
			answered.Store(true)
			_, _ = far.Write([]byte("!"))
		}
	}()
	sent := 0
	send := func() error {
		sent++
		_, err := near.Write([]byte("?"))
		return err
	}
	if err := Ask(near, send); err != nil || sent != 1 || runtime.GOOS == "linux" && !answered.Load() {
		t.Errorf("sent %d times, and answered: %v; %v", sent, answered.Load(), err)
	}
	_ = near.SetDeadline(time.Now())
	if err := Ask(near, send); !errors.Is(err, os.ErrDeadlineExceeded) || sent != 2 {
		t.Errorf("past the deadline, sent %d times: %v", sent, err)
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

func TestAnExchangeSendsAllOfARequestOnce(t *testing.T) {
	// The larger does not fit a socket's buffer.
	for _, size := range []int{100, 16 << 20} {
		near, far := mustPair(t)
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
