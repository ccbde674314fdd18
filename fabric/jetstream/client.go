package jetstream

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

const keyHeader = "Leasesoak-Key"

// client speaks JetStream's request subjects itself. The library's Fetch
// reports a pull that went unanswered as an empty one, though it may have
// taken a message.
type client struct {
	driver *driver
	run    fabric.Run
	agent  fabric.Agent
	stream string
	wait   time.Duration
	conn   *connection
}

// ready connects if need be. Its error is a failure, since no call was sent.
func (c *client) ready(ctx context.Context) (err error) {
	if c.conn != nil && c.conn.IsClosed() {
		_ = c.Close()
	}
	if err = ctx.Err(); err == nil && c.conn == nil {
		c.conn, err = connect(ctx, c.driver.target, c.agent)
	}
	return driverkit.Failed(err)
}

func (c *client) ask(ctx context.Context, request *nats.Msg) (*nats.Msg, fabric.Answer, error) {
	if err := c.ready(ctx); err != nil {
		return nil, fabric.Answer{}, err
	}
	answer := fabric.Answer{Replica: c.conn.server}
	reply, err := c.conn.ask(ctx, request)
	// Hanging up also withdraws a pull that would outlive its caller.
	if fabric.OutcomeOf(err) == fabric.Unknown || ctx.Err() != nil {
		_ = c.Close()
	}
	return reply, answer, err
}

func (c *client) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	reply, answer, err := c.ask(ctx, &nats.Msg{Subject: c.stream, Header: nats.Header{keyHeader: {key.String()}}, Data: []byte(payload)})
	if err != nil {
		return answer, err
	}
	var stored struct {
		Error    *natsjs.APIError `json:"error"`
		Sequence uint64           `json:"seq"`
	}
	switch err := json.Unmarshal(reply.Data, &stored); {
	case err != nil:
		return answer, fmt.Errorf("read the publish's ack: %w", err)
	case stored.Error != nil && stored.Error.Code == 429:
		return answer, fmt.Errorf("%w: %w", fabric.ErrThrottled, stored.Error)
	case stored.Error != nil:
		return answer, stored.Error // Another replica may have stored it.
	}
	answer.Task = fabric.Task{ID: strconv.FormatUint(stored.Sequence, 10), Key: key}
	return answer, nil
}

// ClaimNext pulls one message. It never fetches ahead, because the lease starts
// when the server queues the delivery.
func (c *client) ClaimNext(ctx context.Context, _ time.Duration) (fabric.Answer, error) {
	wait := c.wait
	if deadline, limited := ctx.Deadline(); limited {
		wait = max(min(wait, time.Until(deadline)/2), time.Millisecond)
	}
	reply, answer, err := c.ask(ctx, &nats.Msg{
		Subject: "$JS.API.CONSUMER.MSG.NEXT." + c.stream + "." + consumerName,
		Data:    fmt.Appendf(nil, `{"batch":1,"expires":%d}`, wait),
	})
	if err != nil {
		return answer, err
	}
	if reply.Reply == "" {
		return answer, sortStatus(reply.Header.Get("Status"), reply.Header.Get("Description"))
	}
	delivery, err := reply.Metadata()
	if err != nil {
		return answer, err
	}
	answer.Task = fabric.Task{ID: strconv.FormatUint(delivery.Sequence.Stream, 10), Key: fabric.ParseKey(reply.Header.Get(keyHeader))}
	answer.Token = strconv.FormatUint(delivery.NumDelivered, 10)
	c.driver.deliveries.remember(holding{c.agent.Name, fabric.Lease{Task: answer.Task, Token: answer.Token}}, reply.Reply, c.run.Lease)
	return answer, nil
}

// sortStatus gives the outcome of a pull that was answered without a message.
func sortStatus(status, description string) error {
	switch {
	case status == "404", status == "408" && description == "Request Timeout":
		return fabric.ErrEmpty
	case status == "408", status == "409" && strings.HasPrefix(description, "Exceeded"):
		return fmt.Errorf("%w: %s %s", fabric.ErrThrottled, status, description)
	}
	// At a change of leader or a shutdown, a delivery may have been recorded and not sent.
	return fmt.Errorf("the pull ended with %s %s", status, description)
}

func (c *client) Heartbeat(ctx context.Context, held fabric.Lease, _ time.Duration) (fabric.Answer, error) {
	return c.acknowledge(ctx, held, "+WPI")
}

func (c *client) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.acknowledge(ctx, held, "-NAK")
}

func (c *client) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.acknowledge(ctx, held, "+ACK")
}

// acknowledge waits for the server's confirmation, which is never a refusal.
func (c *client) acknowledge(ctx context.Context, held fabric.Lease, kind string) (fabric.Answer, error) {
	subject, known := c.driver.deliveries.subject(holding{c.agent.Name, held})
	if !known {
		return fabric.Answer{}, fmt.Errorf("%w: the agent has no such delivery to acknowledge", fabric.ErrFailed)
	}
	reply, answer, err := c.ask(ctx, &nats.Msg{Subject: subject, Data: []byte(kind)})
	if err == nil && reply.Header.Get("Status") != "" {
		err = fmt.Errorf("the ack ended with %s %s", reply.Header.Get("Status"), reply.Header.Get("Description"))
	}
	return answer, err
}

func (c *client) Close() error {
	if c.conn != nil {
		c.conn.close()
		c.conn = nil
	}
	return nil
}
