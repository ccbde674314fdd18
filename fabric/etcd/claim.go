package etcd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

func (c *client) Claim(ctx context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	answer, err := c.lock(ctx, nameOf(task), lease)
	if errors.Is(err, fabric.ErrRefused) && c.elections.refilling(c.lease) {
		err = errRefusalInDoubt
	}
	return answer, err
}

// ClaimNext asks for free tasks until it wins one or none is left.
func (c *client) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	if err := c.ready(ctx); err != nil {
		return fabric.Answer{}, err
	}
	for {
		name, err := c.freeTasks.next(ctx)
		if err != nil {
			return fabric.Answer{}, err
		}
		if answer, err := c.lock(ctx, name, lease); !errors.Is(err, fabric.ErrRefused) {
			c.freeTasks.tried(name)
			return answer, err
		}
		c.freeTasks.lost()
	}
}

// lock starts an etcd lease and attaches it to the task, if that is free.
func (c *client) lock(ctx context.Context, name string, lease time.Duration) (fabric.Answer, error) {
	if err := c.readyToWrite(ctx, 0); err != nil {
		return fabric.Answer{}, err
	}
	granted, err := c.conn.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: secondsOf(lease)})
	if err != nil {
		return fabric.Answer{}, driverkit.Failed(c.after(err)) // A lease without a key holds nothing.
	}
	// A put with lease 0 would make a lock that never lapses.
	if granted.ID == 0 || granted.TTL <= 0 {
		return fabric.Answer{}, fmt.Errorf("%w: no lease was granted: %v", fabric.ErrFailed, granted)
	}
	reply, err := c.transact(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{exists(c.tasks.key(name)), createdAt(c.locks.key(name), 0)},
		Success: []*pb.RequestOp{put(c.locks.key(name), c.agent.Name, granted.ID)},
	})
	if err != nil {
		return fabric.Answer{}, err
	}
	answer := fabric.Answer{Replica: replicaOf(reply.Header)}
	if !reply.Succeeded {
		c.conn.revoke(ctx, granted.ID)
		return answer, errNotFree
	}
	answer.Task, answer.Token = taskNamed(name), strconv.FormatInt(reply.Header.Revision, 10)
	answer.Lease, c.last = time.Duration(granted.TTL)*time.Second, renewal{answer.Token, time.Now()}
	return answer, nil
}
