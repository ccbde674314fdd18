package socket

import (
	"errors"
	"net"
	"syscall"
	"testing"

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
