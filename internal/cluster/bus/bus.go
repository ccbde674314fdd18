// Package bus carries a run's requests, broadcasts and stream of history over
// NATS. It does not know what the judge and the cohorts say to each other.
package bus

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// Format is the version of the messages. A run's processes must agree on it.
const Format = 2

// Access says how to reach NATS.
type Access struct {
	// URL may hold a user and password, or a token.
	URL string
	// CredentialsFile is a NATS .creds file.
	CredentialsFile string
	TLS             *tls.Config
	// InProcess, if set, is a server in this process, which is then reached without a socket.
	InProcess nats.InProcessConnProvider
}

// Bus is a connection to NATS that rides out restarts of the server.
type Bus struct {
	conn *nats.Conn
}

// Connect reaches the server, or says why not.
func Connect(access Access) (*Bus, error) {
	options := []nats.Option{
		nats.Name("leasesoak"),
		nats.InProcessServer(access.InProcess),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(200 * time.Millisecond),
		// Every message is either retried or worthless when late.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(5 * time.Second),
		// The default handler prints; whatever matters also fails a request.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if access.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(access.CredentialsFile))
	}
	if access.TLS != nil {
		options = append(options, nats.Secure(access.TLS))
	}
	conn, err := nats.Connect(access.URL, options...)
	if err != nil {
		return nil, fmt.Errorf("cannot reach NATS: %w", err)
	}
	if err := checkServer(conn); err != nil {
		conn.Close()
		return nil, err
	}
	return &Bus{conn}, nil
}

// Close disconnects.
func (b *Bus) Close() { b.conn.Close() }

// Channel is one run's subjects on the bus. Runs have none in common.
type Channel struct {
	bus *Bus
	id  string
}

// Channel returns the channel of the run with the given id.
func (b *Bus) Channel(runID string) Channel { return Channel{b, runID} }

func (c Channel) subject(topic string) string { return "leasesoak.run." + c.id + "." + topic }

// Broadcast sends data to whoever has subscribed to a topic. It may be lost.
func (c Channel) Broadcast(topic string, data []byte) { _ = c.bus.conn.Publish(c.subject(topic), data) }

// Subscribe passes each of a topic's broadcasts to receive, which must not block.
func (c Channel) Subscribe(topic string, receive func(data []byte)) (*nats.Subscription, error) {
	return c.bus.conn.Subscribe(c.subject(topic), func(message *nats.Msg) { receive(message.Data) })
}

// requestTimeout bounds one round trip; callers try again as they see fit.
const requestTimeout = 2 * time.Second

// answer is a reply or the reason for none.
type answer[T any] struct {
	Value T      `json:"value"`
	Error string `json:"error,omitempty"`
}

// Ask sends a request, as JSON, to whoever serves the topic.
func Ask[Reply, Request any](ctx context.Context, c Channel, topic string, request Request) (Reply, error) {
	var reply answer[Reply]
	data, err := json.Marshal(request)
	if err != nil {
		return reply.Value, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	message, err := c.bus.conn.RequestWithContext(ctx, c.subject(topic), data)
	if err != nil {
		return reply.Value, err
	}
	if err = json.Unmarshal(message.Data, &reply); err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply.Value, err
}

// Serve answers a topic's requests, one at a time.
func Serve[Request, Reply any](c Channel, topic string, handle func(Request) (Reply, error)) (*nats.Subscription, error) {
	return serve(c.bus, c.subject(topic), handle)
}

func serve[Request, Reply any](b *Bus, subject string, handle func(Request) (Reply, error)) (*nats.Subscription, error) {
	return b.conn.Subscribe(subject, func(message *nats.Msg) {
		var request Request
		var reply answer[Reply]
		err := json.Unmarshal(message.Data, &request)
		if err == nil {
			reply.Value, err = handle(request)
		}
		if err != nil {
			reply.Error = err.Error()
		}
		// The asker times out and asks again if no reply gets through.
		if data, err := json.Marshal(reply); err == nil {
			_ = message.Respond(data)
		}
	})
}

// Subscriptions are ended together.
type Subscriptions []*nats.Subscription

// End stops receiving.
func (s Subscriptions) End() {
	for _, subscription := range s {
		// It fails only when the connection is gone, and the subscription with it.
		_ = subscription.Unsubscribe()
	}
}
