// Package jetstream drives a NATS JetStream work-queue stream and its pull
// consumer. The lease is the consumer's AckWait, and the token a message's
// delivery count.
//
// It knows nothing of agents' behaviour, of the checker, or of the NATS server
// that carries a run's own history.
package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

const (
	consumerName = "agents"
	defaultWait  = 50 * time.Millisecond
	unlimited    = -1
	// maxWaiting leaves room for a pull from every agent.
	maxWaiting = 1 << 20
)

type driver struct {
	target     fabric.Target
	options    Options
	deliveries deliveries
}

// New returns a driver for the servers at the target's URLs. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := driverkit.CheckURLs(target, "nats", "tls"); err != nil {
		return nil, err
	}
	return &driver{target: target, options: options}, nil
}

// streamOf names the run's stream, and is also its only subject.
func streamOf(run fabric.Run) string { return "leasesoak_queue_" + run.ID }

func (d *driver) operate(ctx context.Context) (natsjs.JetStream, error) {
	conn, err := driverkit.FirstReachable(d.target, func(target fabric.Target, agent fabric.Agent) (*connection, error) {
		return connect(ctx, target, agent)
	})
	if err != nil {
		return nil, err
	}
	return natsjs.New(conn.Conn)
}

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	waits := d.options.ackWaits(run.Lease)
	if slices.Min(waits) < run.Lease {
		return fabric.Profile{}, fmt.Errorf("backoff is how long a redelivery lasts, so no entry may be under the lease of %v", run.Lease)
	}
	api, err := d.operate(ctx)
	if err != nil {
		return fabric.Profile{}, err
	}
	defer api.Conn().Close()
	if err := checkPayload(api.Conn(), run); err != nil {
		return fabric.Profile{}, err
	}
	stream, err := d.createStream(ctx, api, run)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, natsjs.ErrJetStreamNotEnabled) {
		err = errors.New("JetStream is not enabled: start nats-server with -js")
	}
	if err != nil {
		return fabric.Profile{}, fmt.Errorf("create the stream: %w", err)
	}
	config := natsjs.ConsumerConfig{
		Durable: consumerName, AckPolicy: natsjs.AckExplicitPolicy, AckWait: run.Lease,
		MaxAckPending: cmp.Or(d.options.MaxAckPending, unlimited), MaxDeliver: cmp.Or(d.options.MaxDeliver, unlimited), MaxWaiting: maxWaiting,
	}
	if len(waits) > 1 {
		config.BackOff = waits
	}
	consumer, err := stream.CreateOrUpdateConsumer(ctx, config)
	if err != nil {
		// The stream would go on holding its reservation.
		return fabric.Profile{}, errors.Join(fmt.Errorf("create the consumer: %w", err), api.DeleteStream(ctx, streamOf(run)))
	}
	return d.options.profileOf(consumer.CachedInfo().Config, api.Conn().ConnectedServerVersion()), nil
}

func (d *driver) Outline() fabric.Profile { return d.options.profileOf(natsjs.ConsumerConfig{}, "") }

func (o Options) profileOf(granted natsjs.ConsumerConfig, version string) fabric.Profile {
	profile := fabric.Profile{
		Lease: granted.AckWait, Tokens: true, ConnectionPerClient: true,
		Guarantees: fabric.Guarantees{
			StaleAccepted: true,
			// A timer queues lapsed messages, and looks again every 100 ms while acks keep it busy.
			ExpirySlack: 250 * time.Millisecond,
			Tolerance:   driverkit.Tolerance(time.Millisecond, granted.AckWait),
			// The consumer's state reaches the disk some time after a delivery.
			OnRestart: fabric.RestartDrops,
		},
		Notes: []string{
			"The stream was leasesoak's own. JetStream matches an ack by the message alone, so a stale holder's call is a hazard and not a violation.",
			"The token is the delivery count, which a crash of the server can set back. If you do not fence with it, set tokens: opaque.",
			"The server is NATS " + version + ".",
		},
	}
	o.declareRetries(&profile)
	if o.Batch {
		profile.Features |= fabric.FeatureBatch
	}
	if o.Blocking {
		profile.Features |= fabric.FeatureWait
	}
	// A pull can tell only whether it met a cap that the scenario asked for.
	if granted.MaxAckPending > 0 && o.MaxAckPending == 0 {
		profile.Guarantees.OfferWithin = fabric.Unbounded
		profile.Notes = append(profile.Notes, fmt.Sprintf("The server stops delivering at %d unacknowledged messages, so a free task may go unoffered.", granted.MaxAckPending))
	}
	return profile
}

func (o Options) declareRetries(profile *fabric.Profile) {
	promised := &profile.Guarantees
	// A grant says how long it lasts. One that was not seen may last this much longer than the lease.
	promised.ExpirySlack += slices.Max(o.ackWaits(profile.Lease)) - profile.Lease
	if promised.Attempts = o.MaxDeliver; o.MaxDeliver > 0 {
		promised.AttemptsCount = fabric.CountGrants
	}
	if o.NakDelay == 0 && o.MaxDeliver == 0 {
		profile.Lacks = []fabric.Op{fabric.OpFail}
		return
	}
	// The server counts a nak's delay from AckWait, so a longer delivery adds to it too.
	promised.Backoff, promised.MaxBackoff = o.NakDelay, o.NakDelay+promised.ExpirySlack
}

func (d *driver) Open(ctx context.Context, run fabric.Run, _ fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	opened := &client{driver: d, run: run, agent: agent, stream: streamOf(run), wait: cmp.Or(d.options.Wait, defaultWait), ackWaits: d.options.ackWaits(run.Lease)}
	if err := opened.ready(ctx); err != nil {
		return nil, err
	}
	return opened, nil
}

func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	api, err := d.operate(ctx)
	if err != nil {
		return err
	}
	defer api.Conn().Close()
	if err := api.DeleteStream(ctx, streamOf(run)); err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		return fmt.Errorf("delete the stream: %w", err)
	}
	return nil
}

func (d *driver) Close() error { return nil }
