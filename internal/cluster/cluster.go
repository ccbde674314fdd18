// Package cluster connects to the Temporal and NATS servers that a run's
// processes share. It does not know what they say there.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/target"
)

// The environment variables that hold the servers' secrets.
const (
	TemporalKeyVariable = "LEASESOAK_TEMPORAL_API_KEY"
	natsLoginVariable   = "LEASESOAK_NATS_LOGIN"
)

// Access says how to reach both servers. It is stored in the run folder.
type Access struct {
	Temporal    string     `json:"temporal,omitempty"`
	Namespace   string     `json:"namespace"`
	TemporalTLS target.TLS `json:"temporal_tls,omitzero"`
	// NATS is one URL or several with commas between, and may hold ${NAME}.
	NATS            string     `json:"nats,omitempty"`
	NATSCredentials string     `json:"nats_credentials,omitempty"`
	NATSTLS         target.TLS `json:"nats_tls,omitzero"`
}

// Shared reports whether workers can take part: neither server is embedded.
func (a Access) Shared() bool { return a.Temporal != "" && a.NATS != "" }

// HideLogin moves a login typed into the NATS URL to this process's environment.
func (a *Access) HideLogin() error {
	addresses := strings.Split(a.NATS, ",")
	for i, address := range addresses {
		at := strings.LastIndex(address, "@")
		if at < 0 || strings.Contains(address, "${") {
			continue
		}
		start := 0
		if scheme := strings.Index(address[:at], "://"); scheme >= 0 {
			start = scheme + len("://")
		}
		if err := os.Setenv(natsLoginVariable, address[start:at]); err != nil {
			return err
		}
		addresses[i] = address[:start] + "${" + natsLoginVariable + "}" + address[at:]
	}
	a.NATS = strings.Join(addresses, ",")
	return nil
}

// Check says what keeps this process from even trying to connect.
func (a Access) Check() error {
	_, err := a.busAccess()
	if err == nil {
		_, err = target.TLSConfig(a.TemporalTLS)
	}
	return err
}

func (a Access) busAccess() (bus.Access, error) {
	address, err := secrets.Expand(a.NATS)
	if err != nil {
		return bus.Access{}, err
	}
	for one := range strings.SplitSeq(address, ",") {
		// The parser's own message would quote the login.
		if _, err := url.Parse(strings.TrimSpace(one)); err != nil && strings.Contains(one, "://") {
			return bus.Access{}, fmt.Errorf("%q is not a NATS URL", a.NATS)
		}
	}
	secure, err := target.TLSConfig(a.NATSTLS)
	return bus.Access{URL: address, CredentialsFile: a.NATSCredentials, TLS: secure}, err
}

// ConnectNATS reaches NATS.
func (a Access) ConnectNATS() (*bus.Bus, error) {
	access, err := a.busAccess()
	if err != nil {
		return nil, err
	}
	return bus.Connect(access)
}

const dialTimeout = 10 * time.Second

// ConnectTemporal reaches Temporal and sees that the namespace is there.
func (a Access) ConnectTemporal(ctx context.Context, log slog.Handler) (client.Client, error) {
	secure, err := target.TLSConfig(a.TemporalTLS)
	if err != nil {
		return nil, err
	}
	options := client.Options{
		HostPort: a.Temporal, Namespace: a.Namespace, Logger: temporallog.NewStructuredLogger(slog.New(log)),
		ConnectionOptions: client.ConnectionOptions{TLS: secure},
	}
	if key := os.Getenv(TemporalKeyVariable); key != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(key)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	temporal, err := dial(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s: %w", a.Temporal, err)
	}
	if _, err := temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: a.Namespace}); err != nil {
		temporal.Close()
		return nil, fmt.Errorf("cannot use Temporal namespace %q: %w", a.Namespace, err)
	}
	return temporal, nil
}

// dial waits for a server that is still starting, as even an embedded one may be.
func dial(ctx context.Context, options client.Options) (client.Client, error) {
	const retryEvery = 100 * time.Millisecond
	for {
		temporal, err := client.DialContext(ctx, options)
		_, starting := errors.AsType[*serviceerror.Unavailable](err)
		// The last try is left time to fail for its own reason, not for the deadline.
		if deadline, _ := ctx.Deadline(); !starting || time.Until(deadline) < time.Second {
			return temporal, err
		}
		time.Sleep(retryEvery)
	}
}

const (
	heartbeatEvery = time.Second
	// beatsPerTimeout spaces the heartbeats of an activity with a long timeout.
	beatsPerTimeout = 8
)

// NewWorker returns a Temporal worker for one of our task queues.
func NewWorker(temporal client.Client, queue string, workflows bool) worker.Worker {
	// Without one the SDK hashes the whole binary, which takes half a second.
	worker.SetBinaryChecksum("leasesoak")
	return worker.New(temporal, queue, worker.Options{
		DisableWorkflowWorker: !workflows,
		// The SDK would hold heartbeats back for four fifths of their timeout,
		// which leaves a busy machine too little margin.
		MaxHeartbeatThrottleInterval: 2 * heartbeatEvery,
		// Every cohort of a run may be an activity of one worker.
		MaxConcurrentActivityExecutionSize: 10_000,
		// A resumed run must not wait long for the dead process's sticky queue.
		StickyScheduleToStartTimeout: 2 * time.Second,
		// A machine that the load saturates can stall a workflow task for a second.
		DeadlockDetectionTimeout: time.Minute,
	})
}

// Heartbeat keeps an activity alive until the returned function is called.
func Heartbeat(ctx context.Context) (stop func()) {
	beating, stop := context.WithCancel(ctx)
	go func() {
		ticker := time.NewTicker(max(heartbeatEvery, activity.GetInfo(ctx).HeartbeatTimeout/beatsPerTimeout))
		defer ticker.Stop()
		for {
			select {
			case <-beating.Done():
				return
			case <-ticker.C:
				activity.RecordHeartbeat(ctx)
			}
		}
	}()
	return stop
}
