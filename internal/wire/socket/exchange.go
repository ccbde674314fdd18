//go:build linux && !386

package socket

import (
	"crypto/tls"
	"net"
	"syscall"
)

// Exchange writes a request, and reads the start of its answer, which may take the request's place.
// On a connection from [Direct], or on TLS over one, it reads only once something has come: straight
// after the write it would nearly always find nothing, at the price of a system call. TLS must have shaken
// hands, and nothing else may read or write meanwhile.
func Exchange(conn net.Conn, request, answer []byte) (written, read int, err error) {
	switch conn := conn.(type) {
	case *direct:
		return conn.exchange(request, answer)
	case *tls.Conn:
		if d, isDirect := conn.NetConn().(*direct); isDirect {
			return d.asking.exchange(rawConn{d}, conn, request, answer)
		}
	}
	return finishExchange(conn, request, answer, 0)
}

// exchange writes inside Read, so that no arrival falls before the wait begins.
func (d *direct) exchange(request, answer []byte) (written, read int, err error) {
	w, r := &d.writing, &d.reading
	w.data, w.done, w.errno, r.data, r.done = request, 0, 0, answer, 0
	err = rawConn{d}.Read(d.tryExchange)
	switch written, w.data = w.done, nil; {
	case written == len(request):
		read, err = d.endRead(err)
	case err == nil && (w.errno == 0 || w.errno == syscall.EAGAIN):
		return finishExchange(d, request, answer, written)
	default:
		_, err = d.end("write", w, err)
	}
	return written, read, err
}

func (d *direct) writeThenRead(fd uintptr) (finished bool) {
	if w := &d.writing; w.done == 0 {
		w.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL)
		return w.done < len(w.data)
	}
	d.reading.call(syscall.SYS_RECVFROM, fd, 0)
	return d.reading.errno != syscall.EAGAIN
}

// question is a request that goes through TLS. Its conn is nil once it has been written.
type question struct {
	conn    *tls.Conn
	request []byte
	written int
	err     error
	try     func(fd uintptr) (finished bool)
}

func (q *question) exchange(raw rawConn, conn *tls.Conn, request, answer []byte) (written, read int, err error) {
	q.conn, q.request = conn, request
	// Whatever ends the wait, the write or the read that follows reports it.
	_ = raw.Read(q.try)
	if q.writeOnce(0); q.err != nil {
		return q.written, 0, q.err
	}
	read, err = conn.Read(answer)
	return q.written, read, err
}

func (q *question) writeOnce(uintptr) (finished bool) {
	if q.conn == nil {
		return true
	}
	q.written, q.err = q.conn.Write(q.request)
	q.conn, q.request = nil, nil
	return q.err != nil
}
