//go:build !linux || 386

package socket

import "net"

// Direct returns the connection as it is, since only Linux has system calls that may be made directly.
func Direct(conn net.Conn) net.Conn { return conn }

// Ask calls send, which writes a request.
func Ask(_ net.Conn, send func() error) error { return send() }
