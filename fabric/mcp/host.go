package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// hostAgent names the host: the one server process that all agents share.
var hostAgent = fabric.Agent{Name: "leasesoak"}

// hosts has the session of each host that a Prepare began, by a random id, until
// its driver is closed. Every cohort has a driver of its own, and they must all
// reach the one process that holds the tasks.
var hosts sync.Map

var errTasksElsewhere = errors.New("the server keeps its tasks inside the one process that the run began with, " +
	"which is gone or on another worker: serve it over HTTP, or from shared storage")

// setHost replaces the driver's host, and returns the new one's id.
func (d *driver) setHost(session *mcpwire.Session) string {
	d.hostTurn <- struct{}{}
	defer func() { <-d.hostTurn }()
	if hosts.Delete(d.hostID); d.host != nil {
		d.host.Close()
	}
	if d.host, d.hostID = session, rand.Text(); session != nil {
		hosts.Store(d.hostID, session)
	}
	return d.hostID
}

// joinOnlyHost never starts another process, which would look like a fabric that lost its tasks.
func joinOnlyHost(id string, agent fabric.Agent) (*mcpwire.Session, error) {
	found, _ := hosts.Load(id)
	host, here := found.(*mcpwire.Session)
	if !here {
		return nil, errTasksElsewhere
	}
	if why := host.Ended(); why != nil {
		return nil, fmt.Errorf("%w, and its tasks with it", why)
	}
	return host.Share(agent), nil
}

// joinHost starts this driver's host if it is not running.
func (d *driver) joinHost(ctx context.Context, surface *surface, agent fabric.Agent) (*mcpwire.Session, error) {
	if surface.Host != "" {
		return joinOnlyHost(surface.Host, agent)
	}
	select {
	case d.hostTurn <- struct{}{}:
		defer func() { <-d.hostTurn }()
	case <-ctx.Done():
		return nil, errors.New("the shared server process did not start in time")
	}
	if d.host == nil || d.host.Ended() != nil {
		fresh, err := d.begin(ctx, surface.Version, hostAgent)
		if err != nil {
			return nil, err
		}
		d.host = fresh
	}
	return d.host.Share(agent), nil
}
