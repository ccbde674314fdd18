// Package mcp drives the task tools of the memory surface over the Model
// Context Protocol: streamable HTTP or stdio, either era of the protocol, and
// either dialect of the tools. What differs between servers it learns in
// Prepare, from tasks of its own.
//
// It knows nothing of agents' behaviour, of histories or of the checker.
package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/mcpwire"
)

// hostAgent names the one process that all agents share.
var hostAgent = fabric.Agent{Name: "leasesoak"}

var errTasksElsewhere = errors.New("the server keeps its tasks inside the one process that the run began with, " +
	"which is gone or on another worker: serve it over HTTP, or from shared storage")

type driver struct {
	options Options
	stdio   bool
	// pinned is the protocol version asked for, or empty.
	pinned string
	dialer *mcpwire.Dialer
	// known spares each client a copy of its own.
	known atomic.Pointer[decodedSurface]

	// hostTurn is held while host is read or started.
	hostTurn chan struct{}
	host     *mcpwire.Session
	// hostID tells this driver's host process from any other.
	hostID string

	mu sync.Mutex
	// credentialUsers has the number of the agent that uses each credential,
	// where credentials are all that tells holders apart.
	credentialUsers map[string]int
	credentials     map[int]string
}

// New returns a driver for the server at the target's URLs, or for its command.
// It checks the options and connects to nothing.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	if err := cmp.Or(options.Validate(), options.suit(target)); err != nil {
		return nil, err
	}
	pinned, err := mcpwire.ParseProtocol(options.Protocol)
	if err != nil {
		return nil, err
	}
	dialer, err := mcpwire.NewDialer(target, options.Connections)
	if err != nil {
		return nil, err
	}
	return &driver{
		options: options, stdio: len(target.Command) > 0, pinned: pinned, dialer: dialer,
		hostTurn: make(chan struct{}, 1), credentialUsers: map[string]int{}, credentials: map[int]string{},
	}, nil
}

func (d *driver) Open(ctx context.Context, _ fabric.Run, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	surface, err := d.surfaceOf(profile)
	if err != nil {
		return nil, err
	}
	opened, err := d.open(ctx, surface, agent)
	if err != nil {
		return nil, err
	}
	if surface.HolderByCredential && !profile.Guarantees.StaleAccepted {
		if err := d.reserveCredential(opened.session.Credential(), agent); err != nil {
			opened.session.Close()
			return nil, err
		}
	}
	return opened, nil
}

func (d *driver) open(ctx context.Context, surface *surface, agent fabric.Agent) (*client, error) {
	opened := &client{surface: surface}
	var err error
	if surface.SharedProcess {
		opened.session, err = d.joinHost(ctx, surface, agent)
	} else {
		opened.session, err = d.begin(ctx, surface.Version, agent)
	}
	if err == nil && surface.TellsTime && !opened.session.KnowsClock() {
		if err = opened.readClock(ctx); err != nil {
			opened.session.Close()
		}
	}
	return opened, err
}

func (d *driver) begin(ctx context.Context, version string, agent fabric.Agent) (*mcpwire.Session, error) {
	session, err := d.dialer.Connect(ctx, agent)
	if err != nil {
		return nil, err
	}
	if _, err := session.Begin(ctx, version); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

// joinHost starts the shared process again if it has ended, unless the tasks
// ended with it: a fresh one would look like a fabric that lost them.
func (d *driver) joinHost(ctx context.Context, surface *surface, agent fabric.Agent) (*mcpwire.Session, error) {
	select {
	case d.hostTurn <- struct{}{}:
		defer func() { <-d.hostTurn }()
	case <-ctx.Done():
		return nil, errors.New("the shared server process did not start in time")
	}
	if surface.Host != "" && surface.Host != d.hostID {
		return nil, errTasksElsewhere
	}
	if d.host == nil || d.host.Ended() != nil {
		if surface.Host != "" {
			return nil, fmt.Errorf("%w, and its tasks with it", d.host.Ended())
		}
		fresh, err := d.begin(ctx, surface.Version, hostAgent)
		if err != nil {
			return nil, err
		}
		d.host = fresh
	}
	return d.host.Share(agent), nil
}

// setHost replaces the shared process, and returns the new one's id.
func (d *driver) setHost(session *mcpwire.Session) string {
	d.hostTurn <- struct{}{}
	defer func() { <-d.hostTurn }()
	if d.host != nil {
		d.host.Close()
	}
	d.host, d.hostID = session, rand.Text()
	return d.hostID
}

// reserveCredential keeps two agents from being one holder, whose calls the
// server would rightly accept from either.
func (d *driver) reserveCredential(credential string, agent fabric.Agent) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if user, taken := d.credentialUsers[credential]; taken && user != agent.Number {
		return errors.New("two agents have the same credential, and so are one holder to the server: " +
			"give each its own, or set target.guarantees.stale_holder to accepted")
	}
	delete(d.credentialUsers, d.credentials[agent.Number])
	d.credentialUsers[credential], d.credentials[agent.Number] = agent.Number, credential
	return nil
}

// Cleanup has nothing to do: Prepare finishes its tasks, and no tool deletes one.
func (d *driver) Cleanup(context.Context, fabric.Run, fabric.Profile) error { return nil }

func (d *driver) Close() error {
	d.dialer.Close()
	return nil
}
