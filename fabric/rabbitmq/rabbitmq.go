// Package rabbitmq drives a classic or a quorum queue over AMQP 0-9-1. A lease is
// a channel with one unacknowledged delivery. RabbitMQ puts no short limit on
// that, so the driver closes the channel when the lease is over, as the death of
// a worker would.
//
// It knows nothing of agents' behaviour or of the checker.
package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// Options shapes the run's queue.
type Options struct {
	// Type is "quorum", the default, or "classic".
	Type string `yaml:"type,omitempty"`
	// Attempts is one more than a quorum queue's delivery limit. Unset is 5, and 0 is no limit.
	Attempts *int `yaml:"attempts,omitempty"`
}

// Validate says what is wrong with the options.
func (o Options) Validate() error {
	switch {
	case o.Type != "" && !strings.EqualFold(o.Type, "quorum") && !o.classic():
		return fmt.Errorf("type %q is neither quorum nor classic", o.Type)
	case o.attempts() > 0 && o.classic():
		return errors.New("attempts needs a quorum queue, since a classic one has no delivery limit")
	}
	return driverkit.CheckAttempts("attempts", o.attempts(), fabric.MaxAttempts)
}

func (o Options) classic() bool { return strings.EqualFold(o.Type, "classic") }

func (o Options) attempts() int {
	if o.Attempts == nil && o.classic() {
		return 0
	}
	return driverkit.Attempts(o.Attempts)
}

// arguments returns those of the queue, on a server of the given version.
func (o Options) arguments(server version) amqp.Table {
	if o.classic() {
		return amqp.Table{"x-queue-type": "classic", "x-max-priority": int32(fabric.MaxPriority)}
	}
	arguments := amqp.Table{"x-queue-type": "quorum"}
	// The limit counts redeliveries. From 4.0 there is one of 20 unless it is set to -1.
	if o.attempts() > 0 || server.atLeast(4, 0) {
		arguments["x-delivery-limit"] = int32(o.attempts() - 1)
	}
	return arguments
}

// version is the server's, such as 3.10.8.
type version string

func (v version) atLeast(major, minor int) bool {
	var hasMajor, hasMinor int
	// A version that cannot be read counts as an old one.
	_, _ = fmt.Sscanf(string(v), "%d.%d", &hasMajor, &hasMinor)
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

type driver struct {
	target  fabric.Target
	options Options
}

// New returns a driver for the nodes at the target's URLs. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := cmp.Or(options.Validate(), driverkit.CheckURLs(target, "amqp", "amqps")); err != nil {
		return nil, err
	}
	for number := range target.URLs {
		if driverkit.Endpoint(target, fabric.Agent{Number: number}, "").RawQuery != "" {
			return nil, errors.New("target.url takes no parameters after a ?: give certificates in target.tls")
		}
	}
	return &driver{target, options}, nil
}

func queueOf(run fabric.Run) string { return "leasesoak_" + run.ID }

// operate does something on a channel of the operator's.
func (d *driver) operate(ctx context.Context, do func(*amqp.Channel, version) error) error {
	conn, err := driverkit.FirstReachable(d.target, func(target fabric.Target, agent fabric.Agent) (*connection, error) {
		return connect(ctx, target, agent)
	})
	if err != nil {
		return err
	}
	defer conn.close()
	return conn.within(ctx, func() error {
		channel, err := conn.Channel()
		if err != nil {
			return err
		}
		server, _ := conn.Properties["version"].(string)
		return do(channel, version(server))
	})
}

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (profile fabric.Profile, err error) {
	err = d.operate(ctx, func(channel *amqp.Channel, server version) error {
		if _, err := channel.QueueDeclare(queueOf(run), true, false, false, false, d.options.arguments(server)); err != nil {
			return fmt.Errorf("declare the queue: %w", err)
		}
		profile = d.profile(run.Lease, server)
		return nil
	})
	return profile, err
}

func (d *driver) Outline() fabric.Profile { return d.profile(0, "") }

func (d *driver) profile(lease time.Duration, server version) fabric.Profile {
	profile := fabric.Profile{
		Lease: lease, HolderPerClient: true, ConnectionPerClient: true,
		Guarantees: fabric.Guarantees{
			// RabbitMQ takes an ack for as long as the channel is open.
			LateAccepted: true, DisconnectDrops: true, OnRestart: fabric.RestartDrops,
			// The channel's closing has to reach the queue.
			ExpirySlack: 500 * time.Millisecond,
			// Nothing says when an ack is on disk, so a crash or an election can undo one.
			Duplicates: fabric.DuplicatesAfterFault,
			MaxBackoff: time.Nanosecond,
			Attempts:   d.options.attempts(),
		},
		Notes: []string{
			"The queue was leasesoak's own. A lease is a channel, which the driver closed when the lease was over, so consumer_timeout was not tested.",
			"The server is RabbitMQ " + string(server) + ".",
		},
	}
	switch {
	case d.options.classic():
		profile.Features = fabric.FeaturePriority
	case d.options.attempts() == 0:
	case server.atLeast(4, 3):
		// A reject still spends an attempt, but a nack no longer does.
		profile.Guarantees.AttemptsCount = fabric.CountMixed
	default:
		profile.Guarantees.AttemptsCount = fabric.CountGrants
	}
	return profile
}

func (d *driver) Open(ctx context.Context, run fabric.Run, _ fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	opened := &client{target: d.target, agent: agent, queue: queueOf(run)}
	if err := opened.ready(ctx); err != nil {
		return nil, err
	}
	return opened, nil
}

func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	return d.operate(ctx, func(channel *amqp.Channel, _ version) error {
		if _, err := channel.QueueDelete(queueOf(run), false, false, false); err != nil {
			return fmt.Errorf("delete the queue: %w", err)
		}
		return nil
	})
}

func (d *driver) Close() error { return nil }
