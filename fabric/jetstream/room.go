package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/leasesoak/leasesoak/fabric"
)

// An account or a server whose storage is full refuses everyone's messages. So
// the stream has a size limit that leaves others as much room as it takes.

const (
	defaultMaxBytes = 4 << 30
	// A stream is of no use with less room than this, or for fewer tasks.
	leastBytes, leastTasks = 64 << 10, 8
	makeRoom               = "lower the rate or the payload, or give JetStream more storage"
)

// JetStream's codes for a lack of room.
const (
	accountFull     natsjs.ErrorCode = 10002
	noSuitablePeers natsjs.ErrorCode = 10005
	serverFull      natsjs.ErrorCode = 10023
	memoryFull      natsjs.ErrorCode = 10028
	storageFull     natsjs.ErrorCode = 10047
	storeFailed     natsjs.ErrorCode = 10077
	streamTooLarge  natsjs.ErrorCode = 10122
)

func lacksRoom(err error) bool {
	refusal, is := errors.AsType[*natsjs.APIError](err)
	if !is {
		return false
	}
	switch refusal.ErrorCode {
	case accountFull, serverFull, memoryFull, storageFull, streamTooLarge:
		return true
	case noSuitablePeers:
		return strings.Contains(refusal.Description, "insufficient")
	case storeFailed:
		return refusal.Description == "maximum bytes exceeded"
	}
	return false
}

// checkPayload refuses a payload that no create could carry.
func checkPayload(conn *nats.Conn, run fabric.Run) error {
	header := taskMessage("", fabric.Key{Run: run.ID, Number: math.MaxUint64}, "").Size()
	if limit := int(conn.MaxPayload()); run.Payload+header > limit {
		return fmt.Errorf("a payload of %d bytes and its header of %d are past the server's max_payload of %d: lower payload to %d, or raise max_payload",
			run.Payload, header, limit, max(limit-header, 0))
	}
	return nil
}

// createStream makes the stream, with the limit that the options give or else
// with half of the room that can be reserved.
func (d *driver) createStream(ctx context.Context, api natsjs.JetStream, run fabric.Run) (natsjs.Stream, error) {
	config := natsjs.StreamConfig{
		Name: streamOf(run), Retention: natsjs.WorkQueuePolicy, Replicas: d.options.Replicas,
		// Discarding old messages would look like lost tasks.
		MaxBytes: d.options.MaxBytes, Discard: natsjs.DiscardNew,
	}
	if d.options.inMemory() {
		config.Storage = natsjs.MemoryStorage
	}
	if config.MaxBytes > 0 {
		return api.CreateOrUpdateStream(ctx, config)
	}
	account, err := api.AccountInfo(ctx)
	if err != nil {
		return nil, err
	}
	least := int64(max(leastBytes, leastTasks*run.Payload))
	err = fmt.Errorf("the account has %s left", humanize.Bytes(uint64(d.accountRoom(account))))
	// A server tells its own limit only by turning a reservation down.
	for config.MaxBytes = min(2*defaultMaxBytes, d.accountRoom(account)); config.MaxBytes/2 >= least; config.MaxBytes /= 2 {
		if _, err = api.CreateOrUpdateStream(ctx, config); err == nil {
			config.MaxBytes /= 2
			return api.UpdateStream(ctx, config)
		} else if !lacksRoom(err) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("JetStream cannot spare %s for tasks of %d bytes (%w): %s", humanize.Bytes(uint64(least)), run.Payload, err, makeRoom)
}

// accountRoom is what the account could still store, counting every replica.
func (d *driver) accountRoom(account *natsjs.AccountInfo) int64 {
	replicas := max(d.options.Replicas, 1)
	tier, tiered := account.Tiers[fmt.Sprint("R", replicas)]
	if !tiered {
		tier = account.Tier
	}
	limit, used := tier.Limits.MaxStore, tier.Store
	if d.options.inMemory() {
		limit, used = tier.Limits.MaxMemory, tier.Memory
	}
	if limit < 0 {
		return math.MaxInt64
	}
	return max(limit-int64(used), 0) / int64(replicas)
}
