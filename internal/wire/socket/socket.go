// Package socket makes a connection's reads and writes cheaper.
package socket

import (
	"net"
	"time"
)

// FreshFor is for how long after an answer a connection is used without asking the kernel whether it is still there.
const FreshFor = 2 * time.Millisecond

// finishExchange is [Exchange] for a request of which a part has been written.
func finishExchange(conn net.Conn, request, answer []byte, part int) (written, read int, err error) {
	if written, err = conn.Write(request[part:]); err == nil {
		read, err = conn.Read(answer)
	}
	return part + written, read, err
}
