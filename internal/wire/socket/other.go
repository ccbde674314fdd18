//go:build !linux || 386

package socket

import "net"

// Direct returns the connection as it is, since only Linux has system calls that may be made directly.
func Direct(conn net.Conn) net.Conn { return conn }

// Exchange is a write and then a read. The answer may take the request's place.
func Exchange(conn net.Conn, request, answer []byte) (written, read int, err error) {
	return finishExchange(conn, request, answer, 0)
}
