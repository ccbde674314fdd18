package bus

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
)

const (
	// leastPayload has room for every message that cannot be split.
	leastPayload = 64 << 10
	// headroom is for what wraps a page, and for the headers that JetStream adds.
	headroom = 1 << 10
	// largestPart keeps a full read-ahead well under the 64 MB at which NATS
	// drops a slow reader.
	largestPart = 256 << 10
)

// ErrTooLarge says that a message can neither be sent nor split.
var ErrTooLarge = errors.New("raise max_payload on the run's NATS server")

// checkServer refuses a server that could not carry a run. Reading a stream
// without a consumer came with NATS 2.9.
func checkServer(conn *nats.Conn) error {
	var major, minor int
	version := conn.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && (major < 2 || major == 2 && minor < 9) {
		return fmt.Errorf("the NATS server is version %s, and a run needs 2.9 or later", version)
	}
	if conn.MaxPayload() < leastPayload {
		return fmt.Errorf("NATS takes messages of up to %d bytes, and a run needs %d: %w", conn.MaxPayload(), leastPayload, ErrTooLarge)
	}
	return nil
}

// MessageBytes is the most that one message may hold.
func (c Channel) MessageBytes() int {
	return max(int(c.bus.conn.MaxPayload()), leastPayload) - headroom
}

// PartBytes is the size that larger messages are split to.
func (c Channel) PartBytes() int { return min(c.MessageBytes(), largestPart) }
