package faults

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
)

const (
	pollInterval = 25 * time.Millisecond
	probeTimeout = 2 * time.Second
	// freePatience covers a killed process that has yet to let go of its port.
	freePatience = 2 * time.Second
	// portPatience is how long a process may hold up the start of the next.
	portPatience  = 10 * time.Second
	readyPatience = 2 * time.Minute
)

// probe tells whether a process is up.
type probe struct {
	address string
	url     string // empty where an open port is enough
}

func newProbe(ready string) (probe, error) {
	text, err := secrets.Expand(ready)
	if err != nil {
		return probe{}, err
	}
	if !strings.Contains(text, "://") {
		if _, _, err := net.SplitHostPort(text); err == nil {
			return probe{address: text}, nil
		}
	} else if parsed, err := url.Parse(text); err == nil {
		if port := map[string]string{"http": "80", "https": "443"}[parsed.Scheme]; port != "" {
			return probe{net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), port)), text}, nil
		}
	}
	return probe{}, errors.New("ready must be a host:port or an http(s) URL")
}

func (p probe) listening(ctx context.Context) error {
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// The certificate is not checked: only the status is read, from our own child.
var probeClient = &http.Client{
	Timeout:       probeTimeout,
	Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (p probe) ready(ctx context.Context) error {
	if p.url == "" {
		return p.listening(ctx)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url, nil)
	if err != nil {
		return errors.New("its ready URL is not valid")
	}
	reply, err := probeClient.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a secret
	}
	reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("its ready URL answers %d", reply.StatusCode)
	}
	return nil
}

// awaitFree keeps a stranger on the port from being tested in the target's place.
func (p probe) awaitFree(ctx context.Context) error {
	return poll(ctx, freePatience, func() error {
		if p.listening(ctx) == nil {
			return fmt.Errorf("%s is already in use by something else", p.address)
		}
		return nil
	})
}

// awaitPort gives the process a while to listen, and fails only if it ends.
func (m *member) awaitPort(ctx context.Context) error {
	_ = m.await(ctx, portPatience, m.probe.listening)
	return cmp.Or(m.exited(), ctx.Err())
}

func (m *member) awaitReady(ctx context.Context) error {
	err := m.await(ctx, readyPatience, m.probe.ready)
	if exited := m.exited(); exited != nil {
		return exited
	}
	current := m.incarnation.Load()
	if err != nil {
		return m.redacted(current.tail.Explain(fmt.Errorf("process %s did not become ready: %w", m.name, err)))
	}
	current.child.Adopt()
	return nil
}

// await polls until the check passes or the process ends.
func (m *member) await(ctx context.Context, patience time.Duration, check func(context.Context) error) error {
	return poll(ctx, patience, func() error {
		if m.incarnation.Load().child.Ended() {
			return nil
		}
		return check(ctx)
	})
}

// poll repeats a check until it passes, or returns its last failure.
func poll(ctx context.Context, patience time.Duration, check func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}
