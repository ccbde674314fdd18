// Package freeport finds loopback ports for servers that must be told their
// port before they listen.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// The range lies below the ports that Linux and macOS hand to outgoing
// connections, so that none of those can take a port while its server is
// starting, or is down under a fault.
const (
	lowest   = 10000
	highest  = 32000
	attempts = 100
)

// Find returns a port that nothing listens on.
func Find() (port int, err error) {
	for range attempts {
		port = lowest + rand.IntN(highest-lowest)
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port on loopback: %w", err)
}
