// Package beanstalkd drives one tube of a beanstalkd server. The lease is a
// job's time to run, and its holder is the connection that reserved it.
//
// It knows nothing of agents' behaviour or of the checker.
package beanstalkd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// Options says what becomes of a job that fails, and how jobs are claimed.
type Options struct {
	// Attempts is the release at which a failing job is buried instead. Unset is 5, and 0 is no limit.
	Attempts *int `yaml:"attempts,omitempty"`
	// Backoff is the delay with which a failed job is released, in whole seconds. Zero is one.
	Backoff time.Duration `yaml:"backoff,omitempty"`
	// ClaimByID offers reserve-job. That takes delayed and buried jobs too, so
	// there is then no delay and no fail.
	ClaimByID bool `yaml:"claim_by_id,omitempty"`
}

// Validate says what is wrong with the options.
func (o Options) Validate() error {
	switch {
	case o.Backoff < 0 || o.Backoff%time.Second != 0:
		return errors.New("backoff must be a whole number of seconds")
	case o.ClaimByID && (o.Attempts != nil || o.Backoff != 0):
		return errors.New("claim_by_id takes delayed and buried jobs too: remove attempts and backoff")
	}
	return driverkit.CheckAttempts("attempts", o.attempts(), fabric.MaxAttempts)
}

func (o Options) attempts() int { return driverkit.Attempts(o.Attempts) }

func (o Options) backoff() time.Duration { return cmp.Or(o.Backoff, time.Second) }

type driver struct {
	target  fabric.Target
	options Options
}

// New returns a driver for the server at the target's URL. It connects to nothing yet.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := cmp.Or(options.Validate(), driverkit.CheckURLs(target, "beanstalkd", "beanstalk")); err != nil {
		return nil, err
	}
	switch {
	case len(target.URLs) > 1:
		return nil, errors.New("beanstalkd servers share no jobs: give one target.url")
	case target.Credential != nil || driverkit.Endpoint(target, driverkit.Operator, defaultPort).User != nil:
		return nil, errors.New("beanstalkd has no login: remove target.credentials, and the user from target.url")
	}
	return &driver{target, options}, nil
}

func tubeOf(run fabric.Run) string { return "leasesoak_" + run.ID }

// Prepare makes nothing, since a tube exists while it is in use.
func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	conn, err := connect(ctx, driverkit.Direct(d.target), driverkit.Operator, tubeOf(run))
	if err != nil {
		return fabric.Profile{}, err
	}
	defer conn.close()
	server, err := conn.stats(ctx, "stats")
	if err != nil {
		return fabric.Profile{}, err
	}
	if limit, err := strconv.Atoi(server["max-job-size"]); err == nil && run.Payload+driverkit.KeyRoom(run) > limit {
		return fabric.Profile{}, fmt.Errorf("payload and key take up to %d bytes, but the server takes %d: lower payload, or start beanstalkd with a greater -z",
			run.Payload+driverkit.KeyRoom(run), limit)
	}
	if d.options.ClaimByID {
		// No job has the id 0.
		if got, err := conn.ask(ctx, "reserve-job 0"); err != nil || got.word != notFound {
			return fabric.Profile{}, cmp.Or(err, fmt.Errorf("claim_by_id needs beanstalkd 1.12, and the server is %s", server["version"]))
		}
	}
	return d.profile(driverkit.RoundUp(run.Lease, time.Second), server), nil
}

func (d *driver) Outline() fabric.Profile { return d.profile(0, nil) }

func (d *driver) profile(lease time.Duration, server map[string]string) fabric.Profile {
	profile := fabric.Profile{
		Lease: lease, TimeStep: time.Second, HolderPerClient: true, ConnectionPerClient: true,
		Features: fabric.FeaturePriority | fabric.FeatureWait,
		Guarantees: fabric.Guarantees{
			StaleAccepted: true, DisconnectDrops: true, OnRestart: fabric.RestartDrops,
			// The server looks at its timers between commands.
			ExpirySlack: 250 * time.Millisecond,
			Tolerance:   driverkit.Tolerance(time.Millisecond, lease),
		},
		Notes: []string{
			"The tube was leasesoak's own. beanstalkd lets anyone delete a job that is not reserved, so a stale holder's call is a hazard and not a violation.",
			"The server is beanstalkd " + server["version"] + ".",
		},
	}
	if server["binlog-current-index"] == "0" {
		profile.Notes = append(profile.Notes, "The server keeps no binlog (-b), so a restart loses every job.")
	}
	if d.options.ClaimByID {
		profile.Lacks = []fabric.Op{fabric.OpFail}
		return profile
	}
	profile.Lacks = []fabric.Op{fabric.OpClaim}
	profile.Features |= fabric.FeatureDelay
	promised := &profile.Guarantees
	promised.Backoff, promised.MaxBackoff = d.options.backoff(), d.options.backoff()+promised.ExpirySlack
	if promised.Attempts = d.options.attempts(); promised.Attempts > 0 {
		// The server counts every release alike.
		promised.AttemptsCount = fabric.CountMixed
	}
	return profile
}

func (d *driver) Open(ctx context.Context, run fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	opened := &client{driver: d, agent: agent, tube: tubeOf(run), lease: profile.Lease}
	if err := opened.ready(ctx); err != nil {
		return nil, err
	}
	return opened, nil
}

// Cleanup deletes the tube's jobs, and with them the tube.
func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	conn, err := connect(ctx, driverkit.Direct(d.target), driverkit.Operator, tubeOf(run))
	if err != nil {
		return err
	}
	defer conn.close()
	for {
		for _, peek := range []string{"peek-buried", "peek-delayed", "peek-ready"} {
			if err := deleteAll(ctx, conn, peek); err != nil {
				return fmt.Errorf("empty the tube: %w", err)
			}
		}
		tube, err := conn.stats(ctx, "stats-tube "+tubeOf(run))
		if err != nil {
			return fmt.Errorf("empty the tube: %w", err)
		}
		if tube["current-jobs-reserved"] == "0" && tube["current-jobs-ready"] == "0" {
			return nil
		}
		// A reserved job can be deleted once the server has seen its holder go.
		time.Sleep(50 * time.Millisecond)
	}
}

// deleteAll deletes the job that a kind of peek shows, until it shows none.
func deleteAll(ctx context.Context, conn *connection, peek string) error {
	for {
		found, err := conn.ask(ctx, peek)
		switch {
		case err != nil || found.word == notFound:
			return err
		case found.word != "FOUND":
			return found.unexpected()
		}
		if _, err := conn.ask(ctx, "delete "+found.id); err != nil {
			return err
		}
	}
}

func (d *driver) Close() error { return nil }
