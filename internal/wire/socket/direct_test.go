package socket

import (
	"errors"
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
	near, far, stop, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	if err := errors.Join(far.(*net.TCPConn).SetLinger(0), far.Close()); err != nil {
		t.Fatal(err)
	}
	_, err = near.Read(make([]byte, 1))
	if failure, is := errors.AsType[*net.OpError](err); !is || failure.Op != "read" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("reading: %v", err)
	}
	if written, err := near.Write([]byte("x")); written != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Errorf("writing: %d, %v", written, err)
	}
}

func TestAQuestionIsSentOnceAndWaitsForItsAnswer(t *testing.T) {
	near, far, stop, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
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
