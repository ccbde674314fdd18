package etcd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc/connectivity"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// client stores a task's name under at most two of its three key prefixes. A lock key
// exists only while the task key does, and a finished task has neither of them.
type client struct {
	member
	target                 fabric.Target
	agent                  fabric.Agent
	tasks, locks, finished keyPrefix
	lease                  time.Duration
	elections              *elections
	last                   renewal
	conn                   *connection
}

// etcd refuses with a flag or a number and no words, so these say which.
var (
	errNotFree     = fmt.Errorf("%w: txn succeeded=false: the task's key is gone, or its lock exists", fabric.ErrRefused)
	errNotHolder   = fmt.Errorf("%w: txn succeeded=false: no lock has the token as its create revision", fabric.ErrRefused)
	errNoTask      = fmt.Errorf("%w: txn succeeded=false: the task's key is gone", fabric.ErrRefused)
	errNoLock      = fmt.Errorf("%w: the range found no lock", fabric.ErrRefused)
	errAnotherLock = fmt.Errorf("%w: the range found a lock with another create revision", fabric.ErrRefused)
	errLeaseGone   = fmt.Errorf("%w: keep-alive answered TTL 0", fabric.ErrRefused)
	errNoneFree    = fmt.Errorf("%w: the range found every task locked or being claimed", fabric.ErrEmpty)
)

// ready connects if need be. Its error is a failure, since no call was sent.
func (c *client) ready(ctx context.Context) (err error) {
	if c.conn != nil && c.conn.channel.GetState() != connectivity.Ready {
		_ = c.Close()
	}
	if err = ctx.Err(); err == nil && c.conn == nil {
		c.conn, err = connect(ctx, c.target, c.agent)
	}
	return driverkit.Failed(err)
}

// after classifies a request's error. The connection may be dead or its login stale, so
// the next call makes a new one.
func (c *client) after(err error) error {
	_ = c.Close()
	return classifyError(err)
}

// readyToWrite also waits until the database has room for the write.
func (c *client) readyToWrite(ctx context.Context, payload int) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	return c.sizeGuard.admit(ctx, writeCost(payload))
}

func (c *client) transact(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	reply, err := c.conn.keys.Txn(ctx, request)
	if err != nil {
		return nil, c.after(err)
	}
	if !answers(reply, request) {
		return nil, fmt.Errorf("the reply does not fit the transaction: %v", reply)
	}
	c.elections.observe(reply.Header.RaftTerm)
	return reply, nil
}

// answers reports whether a reply is complete. A blank or partial one must not be read as
// a refusal, or as proof that keys do not exist.
func answers(reply *pb.TxnResponse, request *pb.TxnRequest) bool {
	if reply.Header.GetRevision() <= 0 {
		return false
	}
	if !reply.Succeeded {
		return len(request.Compare) > 0
	}
	return slices.EqualFunc(request.Success, reply.Responses, func(asked *pb.RequestOp, given *pb.ResponseOp) bool {
		return (asked.GetRequestRange() == nil) == (given.GetResponseRange() == nil)
	})
}

// read makes linearizable reads at one revision.
func (c *client) read(ctx context.Context, ranges ...*pb.RangeRequest) ([]*pb.RangeResponse, error) {
	request := &pb.TxnRequest{}
	for _, each := range ranges {
		request.Success = append(request.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: each}})
	}
	reply, err := c.transact(ctx, request)
	if err != nil {
		return nil, driverkit.Failed(err)
	}
	found := make([]*pb.RangeResponse, len(reply.Responses))
	for i, each := range reply.Responses {
		found[i] = each.GetResponseRange()
	}
	return found, nil
}

func (c *client) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	if err := c.readyToWrite(ctx, len(payload)); err != nil {
		return fabric.Answer{}, err
	}
	reply, err := c.transact(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{put(c.tasks.key(key.String()), payload, 0)}})
	if err != nil {
		return fabric.Answer{}, err
	}
	return fabric.Answer{Task: taskNamed(key.String()), Replica: replicaOf(reply.Header)}, nil
}

func (c *client) Heartbeat(ctx context.Context, held fabric.Lease, _ time.Duration) (fabric.Answer, error) {
	found, err := c.read(ctx, &pb.RangeRequest{Key: c.locks.key(nameOf(held.Task))})
	if err != nil {
		return fabric.Answer{}, err
	}
	if len(found[0].Kvs) == 0 {
		return fabric.Answer{}, errNoLock
	}
	lock := found[0].Kvs[0]
	if strconv.FormatInt(lock.CreateRevision, 10) != held.Token {
		return fabric.Answer{}, errAnotherLock
	}
	renewed, err := c.conn.keepAlive(ctx, lock.Lease)
	if err != nil {
		return fabric.Answer{}, c.after(err)
	}
	if renewed.ID != lock.Lease {
		return fabric.Answer{}, fmt.Errorf("the keep-alive's reply is not about its lease: %v", renewed)
	}
	answer := fabric.Answer{Replica: replicaOf(renewed.Header)}
	if renewed.TTL <= 0 {
		return answer, errLeaseGone
	}
	c.elections.observe(renewed.Header.GetRaftTerm())
	if err := c.accepted(held); err != nil {
		return answer, err
	}
	answer.Lease, c.last = time.Duration(renewed.TTL)*time.Second, renewal{held.Token, time.Now()}
	return answer, nil
}

func (c *client) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.unlockAsHolder(ctx, held, c.finishing(held.Task, fabric.StatusCompleted)...)
}

func (c *client) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return c.unlockAsHolder(ctx, held)
}

func (c *client) Invalidate(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return c.unlock(ctx, task, exists(c.tasks.key(nameOf(task))), errNoTask, c.finishing(task, fabric.StatusInvalidated))
}

func (c *client) finishing(task fabric.Task, status fabric.Status) []*pb.RequestOp {
	return []*pb.RequestOp{remove(c.tasks.key(nameOf(task))), put(c.finished.key(nameOf(task)), status.String(), 0)}
}

func (c *client) unlockAsHolder(ctx context.Context, held fabric.Lease, also ...*pb.RequestOp) (fabric.Answer, error) {
	// Revision 0 would match a lock that does not exist.
	revision, err := strconv.ParseInt(held.Token, 10, 64)
	if err != nil || revision <= 0 {
		return fabric.Answer{}, fmt.Errorf("%w: the token %q is no revision", fabric.ErrFailed, held.Token)
	}
	answer, err := c.unlock(ctx, held.Task, createdAt(c.locks.key(nameOf(held.Task)), revision), errNotHolder, also)
	if err != nil {
		return answer, err
	}
	return answer, c.accepted(held)
}

// unlock removes a task's lock, and makes the other changes, if the condition holds.
func (c *client) unlock(ctx context.Context, task fabric.Task, condition *pb.Compare, refusal error, also []*pb.RequestOp) (fabric.Answer, error) {
	if err := c.readyToWrite(ctx, 0); err != nil {
		return fabric.Answer{}, err
	}
	changes := append([]*pb.RequestOp{remove(c.locks.key(nameOf(task)))}, also...)
	reply, err := c.transact(ctx, &pb.TxnRequest{Compare: []*pb.Compare{condition}, Success: changes})
	if err != nil {
		return fabric.Answer{}, err
	}
	answer := fabric.Answer{Replica: replicaOf(reply.Header)}
	if !reply.Succeeded {
		return answer, refusal
	}
	for _, lock := range reply.Responses[0].GetResponseDeleteRange().GetPrevKvs() {
		c.conn.revoke(ctx, lock.Lease)
	}
	return answer, nil
}

func (c *client) Get(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	name := nameOf(task)
	found, err := c.read(ctx, &pb.RangeRequest{Key: c.finished.key(name)}, &pb.RangeRequest{Key: c.locks.key(name)},
		&pb.RangeRequest{Key: c.tasks.key(name), CountOnly: true})
	if err != nil {
		return fabric.Answer{}, err
	}
	answer := fabric.Answer{Status: fabric.StatusMissing}
	switch finished, lock, waiting := found[0].Kvs, found[1].Kvs, found[2].Count; {
	case len(finished) > 0:
		err = answer.Status.UnmarshalText(finished[0].Value)
	case len(lock) > 0:
		answer.Status, answer.Holder = fabric.StatusClaimed, string(lock[0].Value)
	case waiting > 0:
		answer.Status = fabric.StatusOpen
	}
	return answer, err
}

func (c *client) List(ctx context.Context) ([]fabric.Answer, error) {
	found, err := c.read(ctx, c.tasks.names(0), c.locks.names(0))
	if err != nil {
		return nil, err
	}
	held := c.held(found[1].Kvs)
	answers := make([]fabric.Answer, len(found[0].Kvs))
	for i, entry := range found[0].Kvs {
		answers[i] = fabric.Answer{Task: taskNamed(c.tasks.name(entry.Key)), Status: fabric.StatusOpen}
		if held[answers[i].Task.ID] {
			answers[i].Status = fabric.StatusClaimed
		}
	}
	return answers, nil
}

func (c *client) held(locks []*mvccpb.KeyValue) map[string]bool {
	held := make(map[string]bool, len(locks))
	for _, lock := range locks {
		held[c.locks.name(lock.Key)] = true
	}
	return held
}

func (c *client) Close() error {
	if c.conn != nil {
		c.conn.close()
		c.conn = nil
	}
	return nil
}

func nameOf(task fabric.Task) string { return cmp.Or(task.ID, task.Key.String()) }

func taskNamed(name string) fabric.Task { return fabric.Task{ID: name, Key: fabric.ParseKey(name)} }

// replicaOf spells a member's id as etcd's logs do.
func replicaOf(header *pb.ResponseHeader) string {
	return strconv.FormatUint(header.GetMemberId(), 16)
}
