package etcd

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

func TestRunsStopShortOfTheQuota(t *testing.T) {
	t.Parallel()
	const quota = 1 << 20
	target := startServer(t, fmt.Sprint("--quota-backend-bytes=", quota))
	driver, _ := New(target, Options{})
	if _, err := driver.Prepare(t.Context(), fabric.Run{ID: "large", Lease: time.Second, Payload: 100_000}); err == nil || !strings.Contains(err.Error(), "quota") {
		t.Errorf("with a payload of a tenth of the quota: %v", err)
	}
	conn, err := connect(t.Context(), target, driverkit.Operator)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.close()
	room := func() int64 {
		status, err := conn.status(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return quota - status.DbSize
	}
	// Runs follow each other until one is refused. Tasks that are all still
	// there at the end cost the most to delete.
	for round, payload := range []int{0, 4000, 4000, 0, 0, 0} {
		run := fabric.Run{ID: fmt.Sprint("fill", round), Lease: time.Second, Payload: payload}
		found := room()
		profile, err := driver.Prepare(t.Context(), run)
		if err != nil {
			if round == 0 || !strings.Contains(err.Error(), "already takes") {
				t.Fatal(err)
			}
			break
		}
		var agents errgroup.Group
		for agent := range uint64(16) {
			client := testserver.Queue{Driver: driver, Run: run, Profile: profile}.Another(t, fmt.Sprint("a", agent))
			agents.Go(func() (err error) {
				for number := agent << 32; err == nil; number++ {
					_, err = client.Create(t.Context(), fabric.Key{Run: run.ID, Number: number}, strings.Repeat("x", payload))
				}
				return err
			})
		}
		err = agents.Wait()
		if _, full := errors.AsType[fabric.FullError](err); !full || fabric.OutcomeOf(err) != fabric.Failed {
			t.Fatalf("run %d ended with %v", round, err)
		}
		if err := driver.Cleanup(t.Context(), run, profile); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * commitLag)
		if left := room(); left < found/8 {
			t.Errorf("run %d found room for %d bytes, and left only %d", round, found, left)
		}
	}
	_, putErr := conn.keys.Put(t.Context(), &pb.PutRequest{Key: []byte("theirs")})
	if status, err := conn.status(t.Context()); putErr != nil || err != nil || len(status.Errors) > 0 || status.DbSize >= quota {
		t.Fatalf("afterwards a put gave %v, and the status is %v (%v)", putErr, status, err)
	}
}

func TestAPayloadPastTheRequestLimitIsRefused(t *testing.T) {
	driver, _ := New(startServer(t, "--max-request-bytes=20000"), Options{})
	// The first is turned down by etcd, and the second already by gRPC.
	for _, payload := range []int{20_000, 1 << 20} {
		var asked, largest int
		_, err := driver.Prepare(t.Context(), fabric.Run{ID: "large", Lease: time.Second, Payload: payload})
		if _, _ = fmt.Sscanf(fmt.Sprint(err), "a payload of %d bytes is past the %d", &asked, &largest); asked != payload || largest < 19_000 || largest >= 20_000 {
			t.Errorf("with %d bytes: %v", payload, err)
		}
	}
	if _, err := driver.Prepare(t.Context(), fabric.Run{ID: "small", Lease: time.Second, Payload: 19_000}); err != nil {
		t.Error(err)
	}
}

func TestABlankOrPartialReplyIsNoAnswer(t *testing.T) {
	header := &pb.ResponseHeader{Revision: 5}
	claim := &pb.TxnRequest{Compare: []*pb.Compare{exists(nil)}, Success: []*pb.RequestOp{put(nil, "", 0)}}
	read := &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{}}}}}
	if !answers(&pb.TxnResponse{Header: header}, claim) {
		t.Error("a refusal was not understood")
	}
	if answers(&pb.TxnResponse{}, claim) || answers(&pb.TxnResponse{Header: header, Succeeded: true}, claim) ||
		answers(&pb.TxnResponse{Header: header}, read) || answers(&pb.TxnResponse{Header: header, Succeeded: true, Responses: []*pb.ResponseOp{{}}}, read) {
		t.Error("a reply that says nothing was taken for an answer")
	}
}

func TestDroppedSuggestionsAreNoProofOfAnEmptyQueue(t *testing.T) {
	asked := time.Now()
	scanned := &freeTasks{free: []string{"a", "b"}, whole: true, began: asked.Add(time.Second), suggested: map[string]time.Time{}, running: make(chan struct{})}
	scanned.lost()
	if name, _, _ := scanned.suggest(asked); name != "b" {
		t.Fatalf("suggested %q", name)
	}
	if _, wait, err := scanned.suggest(asked); wait == nil {
		t.Fatalf("with a free task that nobody was sent after: %v", err)
	}
}
