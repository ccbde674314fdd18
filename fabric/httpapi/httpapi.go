// Package httpapi drives any JSON API over HTTP, from request templates, paths
// into the replies, and rules for what counts as refused or empty.
//
// It knows no one API, and never resends a request or follows a redirect.
package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
	"github.com/leasesoak/leasesoak/internal/wire/templated"
)

type driver struct {
	target   fabric.Target
	pool     *httpconn.Pool
	fabric   *templated.Fabric
	requests map[templated.Name]*request
}

// New returns a driver for the API at the target's URLs. Each agent has a
// connection, a credential and cookies of its own.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	common := map[string]string{}
	for name, value := range target.Headers {
		common[http.CanonicalHeaderKey(name)] = value
	}
	if target.Credential != nil {
		common[http.CanonicalHeaderKey(cmp.Or(target.CredentialHeader, "Authorization"))] = ""
	}
	compiled, requests, err := options.compile(common)
	if err != nil {
		return nil, err
	}
	pool, err := httpconn.NewPool(target, 0)
	if err != nil {
		return nil, err
	}
	return &driver{target, pool, compiled, requests}, nil
}

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	for _, endpoint := range d.target.URLs {
		if err := d.reach(ctx, endpoint); err != nil {
			return fabric.Profile{}, err
		}
	}
	profile := d.fabric.Profile(run, d.target.Credential != nil)
	profile.ConnectionPerClient = true
	return profile, d.callIfDefined(ctx, run, templated.Setup)
}

// reach only connects, since no request is known to be harmless.
func (d *driver) Outline() fabric.Profile { return d.fabric.Profile(fabric.Run{}, false) }

func (d *driver) reach(ctx context.Context, endpoint string) error {
	parsed, _ := url.Parse(endpoint) // the pool has checked it
	address := net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), parsed.Scheme))
	conn, err := d.target.Dial(ctx, templated.Preparer, address)
	if err != nil {
		return fmt.Errorf("cannot reach the target: %w", err)
	}
	return conn.Close()
}

func (d *driver) Open(ctx context.Context, run fabric.Run, _ fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	conn, err := d.pool.Open(ctx, agent)
	if err != nil {
		return nil, err
	}
	return d.fabric.Client(transport{conn, d.requests}, run, agent), nil
}

func (d *driver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	return d.callIfDefined(ctx, run, templated.Cleanup)
}

func (d *driver) callIfDefined(ctx context.Context, run fabric.Run, name templated.Name) error {
	conn, err := d.pool.Open(ctx, templated.Preparer)
	if err != nil {
		return err
	}
	defer conn.Close()
	return d.fabric.CallIfDefined(ctx, transport{conn, d.requests}, run, name)
}

func (d *driver) Close() error {
	d.pool.Close()
	return nil
}

type transport struct {
	conn     *httpconn.Client
	requests map[templated.Name]*request
}

var aboutTheCaller = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests}

var responses = sync.Pool{New: func() any { return new(httpconn.Response) }}

func (t transport) Call(ctx context.Context, name templated.Name, values *templated.Values) (templated.Reply, error) {
	request, err := t.requests[name].fill(t.conn.Path(), values)
	if err != nil {
		return templated.Reply{}, err
	}
	request.Interruptible = name == templated.Setup || name == templated.Cleanup || name == templated.List
	response := responses.Get().(*httpconn.Response)
	defer responses.Put(response)
	if err := t.conn.Do(ctx, &request, response); err != nil {
		return templated.Reply{Replica: response.Replica}, err
	}
	status := response.Status
	got := templated.Reply{Status: status, Unit: "HTTP", Body: string(response.Body), Replica: response.Replica}
	if status >= http.StatusMultipleChoices {
		got.Err = httpconn.StatusError(status)
		got.Aside = status < http.StatusBadRequest || status >= http.StatusInternalServerError || slices.Contains(aboutTheCaller, status)
	}
	return got, nil
}

func (t transport) Quote(text string) string { return t.conn.Quote(text) }

func (t transport) Close() error {
	t.conn.Close()
	return nil
}
