// Package etcd drives a queue made of etcd's leases and transactions. A task is
// a key, its lease is a second key attached to an etcd lease, and the token is
// that key's create revision.
//
// It knows nothing of agents' behaviour or of the checker.
package etcd

import (
	"context"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

// Options places the run's keys.
type Options struct {
	// Prefix goes before the run's id in every key. Empty is "leasesoak/".
	Prefix string `yaml:"prefix,omitempty"`
}

type driver struct {
	target    fabric.Target
	options   Options
	elections elections

	mutex   sync.Mutex
	surveys map[place]*survey
}

// place is one run at one member.
type place struct{ run, url string }

// New returns a driver for the members at the target's URLs. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := driverkit.CheckURLs(target, "etcd", "etcds", "http", "https"); err != nil {
		return nil, err
	}
	if options.Prefix == "" {
		options.Prefix = "leasesoak/"
	}
	return &driver{target: target, options: options, surveys: map[place]*survey{}}, nil
}

func (d *driver) root(run fabric.Run) folder { return folder(d.options.Prefix + run.ID + "/") }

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
	// etcd silently raises a short TTL, so ask what it grants.
	granted, err := conn.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: secondsOf(run.Lease)})
	if err != nil {
		return fabric.Profile{}, fmt.Errorf("grant a lease: %w", err)
	}
	if _, err := conn.keys.Put(ctx, &pb.PutRequest{Key: d.root(run).key("probe"), Lease: granted.ID}); err != nil {
		return fabric.Profile{}, fmt.Errorf("write under %s: %w", d.root(run), err)
	}
	conn.revoke(ctx, granted.ID)
	lease := time.Duration(granted.TTL) * time.Second
	profile := fabric.Profile{
		Lease: lease, Tokens: true, ConnectionPerClient: true,
		Guarantees: fabric.Guarantees{
			ExpirySlack: sweepSlack,
			Tolerance:   driverkit.Tolerance(time.Millisecond, lease),
			OnRestart:   fabric.RestartRefills,
		},
		Notes: []string{"The keys and transactions were leasesoak's own. etcd keeps the run's old revisions until it is compacted."},
	}
	if status, err := pb.NewMaintenanceClient(conn.channel).Status(ctx, &pb.StatusRequest{}); err == nil {
		profile.Notes = append(profile.Notes, "The server is etcd "+status.Version+".")
	}
	return profile, nil
}

func (d *driver) Open(ctx context.Context, run fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	root := d.root(run)
	opened := &client{
		target: d.target, agent: agent, lease: profile.Lease, elections: &d.elections,
		tasks: root + "tasks/", locks: root + "locks/", finished: root + "finished/",
	}
	opened.survey = d.surveyFor(run, *opened)
	if err := opened.ready(ctx); err != nil {
		return nil, err
	}
	return opened, nil
}

// surveyFor returns the survey of the client's member, which reads as a copy of
// the first client there.
func (d *driver) surveyFor(run fabric.Run, reader client) *survey {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	at := place{run.ID, d.target.URL(reader.agent)}
	if d.surveys[at] == nil {
		reader.target = driverkit.Direct(d.target)
		d.surveys[at] = &survey{reader: &reader, suggested: map[string]time.Time{}}
	}
	return d.surveys[at]
}

func (d *driver) closeSurveys(matches func(place) bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for at, each := range d.surveys {
		if matches(at) {
			each.close()
			delete(d.surveys, at)
		}
	}
}

// Cleanup deletes the run's keys. Its leases end by themselves.
func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	d.closeSurveys(func(at place) bool { return at.run == run.ID })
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
	d.closeSurveys(func(place) bool { return true })
	return nil
}
