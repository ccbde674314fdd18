// Package freeport finds loopback ports for servers that must be told their
// port before they listen.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

// The range lies below the ports that Linux and macOS hand to outgoing
// connections, so that none of those can take a port while its server is
// starting, or is down under a fault.
const (
	lowest   = 10000
	highest  = 32000
	attempts = 100
)

// Ports are tried from a random start, in steps that visit each one in turn.
const stride = 7919

var (
	first = rand.Uint64N(highest - lowest)
	taken atomic.Uint64
)

// Find returns a port that nothing listens on, and that it has not returned
// lately: the server given that one may not be listening yet.
func Find() (port int, err error) {
	for range attempts {
		port = lowest + int((first+taken.Add(1)*stride)%(highest-lowest))
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port on loopback: %w", err)
}
