// Package bus carries a run's time, permits, cues and history over NATS. It
// defines the messages, and decides nothing.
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

// Access says how to reach NATS.
type Access struct {
	// URL may hold a user and password, or a token.
	URL string
	// CredentialsFile is a NATS .creds file.
	CredentialsFile string
	TLS             *tls.Config
}

// Bus is a connection to NATS that rides out restarts of the server.
type Bus struct {
	conn *nats.Conn
}

// Connect reaches the server, or says why not.
func Connect(access Access) (*Bus, error) {
	options := []nats.Option{
		nats.Name("leasesoak"),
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

// requestTimeout bounds one round trip; callers try again as they see fit.
const requestTimeout = 2 * time.Second

// answer is a reply or the reason for none.
type answer[T any] struct {
	Value T      `json:"value"`
	Error string `json:"error,omitempty"`
}

func ask[Reply, Request any](ctx context.Context, b *Bus, subject string, request Request) (Reply, error) {
	var reply answer[Reply]
	data, err := json.Marshal(request)
	if err != nil {
		return reply.Value, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	message, err := b.conn.RequestWithContext(ctx, subject, data)
	if err != nil {
		return reply.Value, err
	}
	if err = json.Unmarshal(message.Data, &reply); err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply.Value, err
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

// subscriptions are ended together.
type subscriptions []*nats.Subscription

func (s subscriptions) end() {
	for _, subscription := range s {
		// It fails only when the connection is gone, and the subscription with it.
		_ = subscription.Unsubscribe()
	}
}
