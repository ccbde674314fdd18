// Package etcd drives a queue made of etcd's leases and transactions. A task is
// a key, its lease is a second key attached to an etcd lease, and the token is
// that key's create revision.
//
// It knows nothing of agents' behaviour or of the checker.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// Options places the run's keys, and says how much room there is for them.
type Options struct {
	// Prefix goes before the run's id in every key. Empty is "leasesoak/".
	Prefix string `yaml:"prefix,omitempty"`
	// QuotaBytes is the members' --quota-backend-bytes. Zero asks them.
	QuotaBytes int64 `yaml:"quota_bytes,omitempty"`
}

// Validate says what is wrong with the options.
func (o Options) Validate() error {
	if o.QuotaBytes < 0 {
		return errors.New("quota_bytes cannot be negative")
	}
	return nil
}

type driver struct {
	target    fabric.Target
	options   Options
	elections elections

	mutex   sync.Mutex
	members map[memberKey]member
}

// memberKey is one run at one member.
type memberKey struct{ run, url string }

// member is what the clients at one place share.
type member struct {
	freeTasks *freeTasks
	sizeGuard *sizeGuard
}

// New returns a driver for the members at the target's URLs. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := driverkit.CheckURLs(target, "etcd", "etcds", "http", "https"); err != nil {
		return nil, err
	}
	if options.Prefix == "" {
		options.Prefix = "leasesoak/"
	}
	return &driver{target: target, options: options, members: map[memberKey]member{}}, nil
}

func (d *driver) root(run fabric.Run) keyPrefix { return keyPrefix(d.options.Prefix + run.ID + "/") }

func (d *driver) operate(ctx context.Context) (*connection, error) {
	return driverkit.FirstReachable(d.target, func(target fabric.Target, agent fabric.Agent) (*connection, error) {
		return connect(ctx, target, agent)
	})
}

func secondsOf(lease time.Duration) int64 {
	return int64(driverkit.RoundUp(lease, time.Second) / time.Second)
}

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	conn, err := d.operate(ctx)
	if err != nil {
		return fabric.Profile{}, err
	}
	defer conn.close()
	allowed, notes, err := d.allot(ctx, run)
	if err != nil {
		return fabric.Profile{}, err
	}
	// etcd silently raises a short TTL, so ask what it grants.
	granted, err := conn.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: secondsOf(run.Lease)})
	if err != nil {
		return fabric.Profile{}, fmt.Errorf("grant a lease: %w", classifyError(err))
	}
	if _, err := conn.keys.Put(ctx, &pb.PutRequest{Key: d.root(run).key("probe"), Lease: granted.ID}); err != nil {
		return fabric.Profile{}, fmt.Errorf("write under %s: %w", d.root(run), err)
	}
	conn.revoke(ctx, granted.ID)
	if err := checkPayload(ctx, conn, d.root(run)+"tasks/", run); err != nil {
		return fabric.Profile{}, err
	}
	lease := time.Duration(granted.TTL) * time.Second
	return fabric.Profile{
		Lease: lease, Tokens: true, ConnectionPerClient: true,
		Guarantees: fabric.Guarantees{
			ExpirySlack: sweepSlack,
			Tolerance:   driverkit.Tolerance(time.Millisecond, lease),
			OnRestart:   fabric.RestartRefills,
		},
		Notes:   append([]string{"The keys and transactions were leasesoak's own. etcd keeps the run's old revisions until it is compacted."}, notes...),
		Learned: allowed.learned(),
	}, nil
}

func (*driver) Outline() fabric.Profile { return fabric.Profile{Lacks: []fabric.Op{fabric.OpFail}} }

func (d *driver) Open(ctx context.Context, run fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	root := d.root(run)
	opened := &client{
		target: d.target, agent: agent, lease: profile.Lease, elections: &d.elections,
		tasks: root + "tasks/", locks: root + "locks/", finished: root + "finished/",
	}
	opened.member = d.memberFor(run, allowanceOf(profile), *opened)
	if err := opened.ready(ctx); err != nil {
		return nil, err
	}
	return opened, nil
}

// memberFor returns the state that all clients of one etcd member share. It makes its own
// reads through copies of the first such client.
func (d *driver) memberFor(run fabric.Run, allowed allowance, reader client) member {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	at := memberKey{run.ID, d.target.URL(reader.agent)}
	if _, known := d.members[at]; !known {
		reader.target = driverkit.Direct(d.target)
		d.members[at] = member{
			freeTasks: &freeTasks{reader: new(reader), suggested: map[string]time.Time{}},
			sizeGuard: &sizeGuard{reader: new(reader), allowance: allowed},
		}
	}
	return d.members[at]
}

func (d *driver) closeMembers(matches func(memberKey) bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for at, each := range d.members {
		if matches(at) {
			each.freeTasks.close()
			each.sizeGuard.close()
			delete(d.members, at)
		}
	}
}

// Cleanup deletes the run's keys. Its leases end by themselves.
func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	d.closeMembers(func(at memberKey) bool { return at.run == run.ID })
	conn, err := d.operate(ctx)
	if err != nil {
		return err
	}
	defer conn.close()
	root := d.root(run)
	if _, err := conn.keys.DeleteRange(ctx, &pb.DeleteRangeRequest{Key: root.key(""), RangeEnd: root.end()}); err != nil {
		return fmt.Errorf("delete the keys under %s: %w", root, err)
	}
	return nil
}

func (d *driver) Close() error {
	d.closeMembers(func(memberKey) bool { return true })
	return nil
}
