package etcd

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

const (
	// choices is how many free tasks a claimant picks among, so that rivals
	// mostly pick different ones.
	choices = 64
	// tries is how many of them it asks for before it looks again.
	tries = 3
)

func (c *client) Claim(ctx context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	answer, err := c.lockOneOf(ctx, []string{nameOf(task)}, lease)
	if errors.Is(err, fabric.ErrRefused) && c.elections.refilling(c.lease) {
		err = errRefusalInDoubt
	}
	return answer, err
}

// ClaimNext answers empty only when, at one revision, every task had a lock.
func (c *client) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	for {
		counts, err := c.read(ctx, c.tasks.count(), c.locks.count())
		if err != nil {
			return fabric.Answer{}, err
		}
		if counts[0].Count <= counts[1].Count {
			return fabric.Answer{}, fabric.ErrEmpty
		}
		free, err := c.freeTasks(ctx, counts[1].Count+choices)
		if err != nil {
			return fabric.Answer{}, err
		}
		if len(free) == 0 {
			continue
		}
		if answer, err := c.lockOneOf(ctx, free[:min(len(free), tries)], lease); !errors.Is(err, fabric.ErrRefused) {
			return answer, err
		}
	}
}

// freeTasks returns, in no order, those without a lock among the first tasks.
func (c *client) freeTasks(ctx context.Context, among int64) ([]string, error) {
	found, err := c.read(ctx, c.tasks.names(among), c.locks.names(0))
	if err != nil {
		return nil, err
	}
	held := c.held(found[1].Kvs)
	var free []string
	for _, entry := range found[0].Kvs {
		if name := c.tasks.name(entry.Key); !held[name] {
			free = append(free, name)
		}
	}
	rand.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	return free, nil
}

// lockOneOf starts an etcd lease and attaches it to the first task that is free.
func (c *client) lockOneOf(ctx context.Context, names []string, lease time.Duration) (fabric.Answer, error) {
	if err := c.ready(ctx); err != nil {
		return fabric.Answer{}, err
	}
	granted, err := c.conn.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: secondsOf(lease)})
	if err != nil {
		return fabric.Answer{}, driverkit.Failed(c.after(err)) // A lease without a key holds nothing.
	}
	var answer fabric.Answer
	for _, name := range names {
		reply, err := c.transact(ctx, &pb.TxnRequest{
			Compare: []*pb.Compare{exists(c.tasks.key(name)), createdAt(c.locks.key(name), 0)},
			Success: []*pb.RequestOp{put(c.locks.key(name), c.agent.Name, granted.ID)},
		})
		if err != nil {
			return answer, err
		}
		answer.Replica = replicaOf(reply.Header)
		if reply.Succeeded {
			answer.Task, answer.Token = taskNamed(name), strconv.FormatInt(reply.Header.Revision, 10)
			answer.Lease, c.last = time.Duration(granted.TTL)*time.Second, renewal{answer.Token, time.Now()}
			return answer, nil
		}
	}
	c.conn.revoke(ctx, granted.ID)
	return answer, fabric.ErrRefused
}
