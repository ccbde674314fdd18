package etcd

import (
	"context"
	"fmt"
	"math"
	"sort"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"

	"github.com/leasesoak/leasesoak/fabric"
)

// checkPayload refuses a payload that no create could carry. etcd does not tell
// its limit, so it is sent creates whose condition keeps them from writing.
func checkPayload(ctx context.Context, conn *connection, tasks keyPrefix, run fabric.Run) error {
	key := tasks.key(fabric.Key{Run: run.ID, Number: math.MaxUint64}.String())
	try := func(size int) error {
		_, err := conn.keys.Txn(ctx, &pb.TxnRequest{Compare: []*pb.Compare{exists(key)}, Success: []*pb.RequestOp{put(key, strings.Repeat("x", size), 0)}})
		return err
	}
	err := try(run.Payload)
	if !isTooLarge(err) {
		return err
	}
	largest := sort.Search(run.Payload, func(size int) bool { return isTooLarge(try(size + 1)) })
	return fmt.Errorf("a payload of %d bytes is past the %d that etcd takes (%s): lower payload, or raise etcd's --max-request-bytes",
		run.Payload, largest, status.Convert(err).Message())
}
