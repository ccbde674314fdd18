//go:build linux && !386

package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Direct returns a TCP connection that reads and writes without telling Go's scheduler, and any
// other as it is. These calls never block, but the scheduler would hand the core to another
// thread during each slow one, which doubles the switches between threads under load.
func Direct(conn net.Conn) net.Conn {
	tcp, plain := conn.(*net.TCPConn)
	if !plain {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	d := &direct{Conn: tcp, raw: raw}
	// Bound once here, so that no call allocates.
	d.reading.try, d.writing.try, d.asking.try, d.tryExchange = d.reading.read, d.writing.write, d.asking.writeOnce, d.writeThenRead
	d.reading.deadline.arm, d.writing.deadline.arm = tcp.SetReadDeadline, tcp.SetWriteDeadline
	return d
}

// direct hides the further methods of a TCP connection, which would go by the wrong deadline.
type direct struct {
	net.Conn
	raw              syscall.RawConn
	reading, writing transfer
	asking           question
	tryExchange      func(fd uintptr) (finished bool)
}

func (d *direct) SyscallConn() (syscall.RawConn, error) { return rawConn{d}, nil }

// rawConn goes by the deadlines that are wanted.
type rawConn struct{ d *direct }

func (c rawConn) Control(use func(fd uintptr)) error { return c.d.raw.Control(use) }

func (c rawConn) Read(try func(fd uintptr) bool) error {
	for {
		if err := c.d.raw.Read(try); err == nil || !c.d.reading.deadline.rearmed(err) {
			return err
		}
	}
}

func (c rawConn) Write(try func(fd uintptr) bool) error {
	for {
		if err := c.d.raw.Write(try); err == nil || !c.d.writing.deadline.rearmed(err) {
			return err
		}
	}
}

// transfer is the read or the write under way.
type transfer struct {
	sync.Mutex
	data     []byte
	done     int
	errno    syscall.Errno
	try      func(fd uintptr) (finished bool)
	deadline deadline
}

func (t *transfer) call(trap, fd, flags uintptr) {
	var moved uintptr
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		moved, _, t.errno = syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&t.data[t.done])), uintptr(len(t.data)-t.done), flags, 0, 0)
	}
	if t.errno == 0 {
		t.done += int(moved)
	}
}

func (t *transfer) read(fd uintptr) bool {
	t.call(syscall.SYS_RECVFROM, fd, 0)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) write(fd uintptr) bool {
	for t.errno = 0; t.errno == 0 && t.done < len(t.data); {
		t.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL)
	}
	return t.errno != syscall.EAGAIN
}

func (d *direct) Read(into []byte) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	d.reading.Lock()
	defer d.reading.Unlock()
	d.reading.data, d.reading.done = into, 0
	return d.endRead(rawConn{d}.Read(d.reading.try))
}

func (d *direct) endRead(err error) (int, error) {
	n, err := d.end("read", &d.reading, err)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (d *direct) Write(data []byte) (int, error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	d.writing.data, d.writing.done = data, 0
	return d.end("write", &d.writing, rawConn{d}.Write(d.writing.try))
}

// end gives the errors that the net package would.
func (d *direct) end(op string, t *transfer, err error) (int, error) {
	if t.data = nil; err == nil && t.errno == 0 {
		return t.done, nil
	}
	cause := errors.Unwrap(err)
	if err == nil {
		cause = os.NewSyscallError(op, t.errno)
	}
	return t.done, &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: cause}
}
