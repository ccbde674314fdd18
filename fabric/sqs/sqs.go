// Package sqs drives an Amazon SQS queue, standard or FIFO, through the service's
// JSON protocol. The lease is a message's visibility timeout, and the token its
// receipt handle.
//
// It knows nothing of agents' behaviour or of the checker. It connects to no
// host but the target's, so it never asks instance metadata for keys.
package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

// Options shapes the run's queue.
type Options struct {
	// FIFO makes a FIFO queue in place of a standard one.
	FIFO bool `yaml:"fifo,omitempty"`
	// Attempts is the redrive policy's maxReceiveCount. Unset is 5, and 0 is no policy.
	Attempts *int `yaml:"attempts,omitempty"`
	// Backoff is the visibility timeout that a fail sets, in whole seconds. Zero is one.
	Backoff time.Duration `yaml:"backoff,omitempty"`
	// Region is what requests are signed for. Unset is the one in the URL's host, or else us-east-1.
	Region string `yaml:"region,omitempty"`
}

// The service's limits.
const (
	maxAttempts   = 1000
	maxVisibility = 12 * time.Hour
	maxWait       = 20 * time.Second
)

var regionName = regexp.MustCompile(`^[a-z0-9-]*$`)

// Validate says what is wrong with the options.
func (o Options) Validate() error {
	switch {
	case o.Backoff < 0 || o.Backoff%time.Second != 0 || o.Backoff >= maxVisibility:
		return errors.New("backoff must be a whole number of seconds, and under 12 hours")
	case !regionName.MatchString(o.Region):
		return errors.New("region must be a name such as eu-west-1")
	}
	return driverkit.CheckAttempts("attempts", o.attempts(), maxAttempts)
}

func (o Options) attempts() int { return driverkit.Attempts(o.Attempts) }

func (o Options) backoff() time.Duration { return cmp.Or(o.Backoff, time.Second) }

type driver struct {
	options  Options
	endpoint endpoint
	// credential, if set, gives an agent's secret key.
	credential func(context.Context, fabric.Agent) (string, error)
	// pool is the agents', and direct the operator's, which no fault reaches.
	pool, direct *httpconn.Pool
}

// New returns a driver for the endpoint at the target's URL. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	end, err := endpointOf(target, options.Region)
	if err != nil {
		return nil, err
	}
	d := &driver{options: options, endpoint: end, credential: target.Credential}
	plain := fabric.Target{URLs: []string{end.url}, TLS: target.TLS, Dialer: target.Dialer}
	if d.pool, err = httpconn.NewPool(plain, 0); err != nil {
		return nil, err
	}
	if d.direct, err = httpconn.NewPool(driverkit.Direct(plain), 0); err != nil {
		return nil, err
	}
	return d, nil
}

// queueNames returns those of the run's queue and of its dead-letter queue.
func (d *driver) queueNames(run fabric.Run) (queue, dead string) {
	suffix := ""
	if d.options.FIFO {
		suffix = ".fifo"
	}
	return "leasesoak_" + run.ID + suffix, "leasesoak_" + run.ID + "_dead" + suffix
}

// learnedQueue is the key of the queue's URL in the profile.
const learnedQueue = "queue"

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	lease := driverkit.RoundUp(run.Lease, time.Second)
	if lease > maxVisibility {
		return fabric.Profile{}, errors.New("SQS hides a message for at most 12 hours: lower lease")
	}
	api, err := d.open(ctx, d.direct, driverkit.Operator)
	if err != nil {
		return fabric.Profile{}, err
	}
	defer api.close()
	queue, err := d.createQueues(ctx, api, run, lease)
	if err != nil {
		// The error of the removal would only repeat this one.
		_ = d.deleteQueues(ctx, api, run)
		return fabric.Profile{}, err
	}
	if d.endpoint.isAWS {
		time.Sleep(time.Second) // AWS asks for that before a new queue is used.
	}
	return d.profile(queue, lease), nil
}

// createQueues returns the URL of the run's queue.
func (d *driver) createQueues(ctx context.Context, api *api, run fabric.Run, lease time.Duration) (string, error) {
	name, deadName := d.queueNames(run)
	attributes := map[string]string{"VisibilityTimeout": strconv.Itoa(seconds(lease))}
	if d.options.FIFO {
		attributes["FifoQueue"] = "true"
	}
	if limit := d.options.attempts(); limit > 0 {
		_, dead, err := createQueue(ctx, api, deadName, attributes)
		if err != nil {
			return "", err
		}
		attributes["RedrivePolicy"] = fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, dead["QueueArn"], limit)
	}
	queue, granted, err := createQueue(ctx, api, name, attributes)
	if limit, _ := strconv.Atoi(granted["MaximumMessageSize"]); limit > 0 && run.Payload+driverkit.KeyRoom(run) > limit {
		return "", fmt.Errorf("payload and key take up to %d bytes, but the queue takes %d: lower payload", run.Payload+driverkit.KeyRoom(run), limit)
	}
	return queue, err
}

// createQueue returns a queue's URL and all its attributes. It may exist already.
func createQueue(ctx context.Context, api *api, name string, attributes map[string]string) (string, map[string]string, error) {
	made, err := api.call(ctx, "CreateQueue", request{QueueName: name, Attributes: attributes})
	if err == nil && made.QueueURL == "" {
		err = errors.New("the answer has no QueueUrl")
	}
	if err != nil {
		return "", nil, fmt.Errorf("create the queue %s: %w", name, err)
	}
	read, err := api.call(ctx, "GetQueueAttributes", request{QueueURL: made.QueueURL, AttributeNames: []string{"All"}})
	if err != nil {
		return "", nil, fmt.Errorf("read the attributes of %s: %w", name, err)
	}
	return made.QueueURL, read.Attributes, nil
}

// AWS states no bound for any of these, and none has been measured against it.
const (
	clockError  = 100 * time.Millisecond
	expirySlack = time.Second
	leastOffer  = 20 * time.Second
)

func (d *driver) Outline() fabric.Profile { return d.profile("", 0) }

func (d *driver) profile(queue string, lease time.Duration) fabric.Profile {
	profile := fabric.Profile{
		Lease: lease, TimeStep: time.Second, Tokens: true, ConnectionPerClient: true,
		Features: fabric.FeatureWait, Learned: map[string]string{learnedQueue: queue},
		Guarantees: fabric.Guarantees{
			StaleAccepted: true, OpaqueTokens: true,
			Tolerance: driverkit.Tolerance(clockError, lease), ExpirySlack: expirySlack,
			// A receive that does not wait asks only some of the servers.
			OfferWithin: max(2*lease, leastOffer),
			Backoff:     d.options.backoff(), MaxBackoff: d.options.backoff() + expirySlack,
		},
		Notes: []string{
			"The queue was leasesoak's own. SQS may accept an old receipt handle, so a stale holder's call is a hazard and not a violation.",
			"AWS promises no tolerance, expiry_slack or offer_within. Those here are the driver's assumptions.",
		},
	}
	if profile.Guarantees.Attempts = d.options.attempts(); profile.Guarantees.Attempts > 0 {
		profile.Guarantees.AttemptsCount = fabric.CountGrants
	}
	if d.options.FIFO {
		// A FIFO queue has no delay for one message, and a batch may hold several of one group.
		profile.Features |= fabric.FeatureGroup
	} else {
		profile.Features |= fabric.FeatureDelay | fabric.FeatureBatch
		profile.Guarantees.Duplicates = fabric.DuplicatesAllowed
		profile.Notes = append(profile.Notes, "A standard queue may deliver a message that is held or deleted, which is a hazard. To fail the run on it, set duplicates: never.")
	}
	if !d.endpoint.isAWS {
		profile.Notes = append(profile.Notes, "The endpoint is not one of AWS's. An emulator's verdict says nothing of SQS.")
	}
	return profile
}

func (d *driver) Open(ctx context.Context, _ fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	api, err := d.open(ctx, d.pool, agent)
	if err != nil {
		return nil, err
	}
	return &client{api: api, options: d.options, queue: profile.Learned[learnedQueue]}, nil
}

func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	api, err := d.open(ctx, d.direct, driverkit.Operator)
	if err != nil {
		return err
	}
	defer api.close()
	return d.deleteQueues(ctx, api, run)
}

func (d *driver) deleteQueues(ctx context.Context, api *api, run fabric.Run) (all error) {
	queue, dead := d.queueNames(run)
	for _, name := range []string{queue, dead} {
		found, err := api.call(ctx, "GetQueueUrl", request{QueueName: name})
		if err == nil {
			_, err = api.call(ctx, "DeleteQueue", request{QueueURL: found.QueueURL})
		}
		if err != nil && !errors.Is(err, errNoQueue) {
			all = errors.Join(all, fmt.Errorf("delete the queue %s: %w", name, err))
		}
	}
	return all
}

func (d *driver) Close() error {
	d.pool.Close()
	d.direct.Close()
	return nil
}
