// Package driverkit holds the helpers that several drivers share. It knows no target.
package driverkit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Operator is who prepares and cleans up a run.
var Operator = fabric.Agent{Name: "leasesoak"}

// MaxFixedBatch is the greatest [fabric.Profile.FixedBatch] that a user may state.
const MaxFixedBatch = 100

// Direct returns the target without the faults that are put in the agents' way.
func Direct(target fabric.Target) fabric.Target {
	target.Dialer = nil
	return target
}

// FirstReachable connects as the operator to the first endpoint that answers.
func FirstReachable[Conn any](target fabric.Target, connect func(fabric.Target, fabric.Agent) (Conn, error)) (conn Conn, err error) {
	for _, endpoint := range target.URLs {
		only := Direct(target)
		only.URLs = []string{endpoint}
		if conn, err = connect(only, Operator); err == nil {
			break
		}
	}
	return conn, err
}

// Tolerance is the clock error to declare for a target whose clock ticks in
// steps of resolution and may run 0.1% fast or slow.
func Tolerance(resolution, lease time.Duration) time.Duration {
	return resolution + lease/1000
}

// RoundUp returns the least multiple of step that is no shorter than length.
func RoundUp(length, step time.Duration) time.Duration {
	return (length + step - 1) / step * step
}

// Failed marks an error after which the call has surely had no effect.
func Failed(err error) error {
	if err == nil || errors.Is(err, fabric.ErrFailed) {
		return err
	}
	return fmt.Errorf("%w: %w", fabric.ErrFailed, err)
}

// Denial is the outcome of a call that the task's state did not allow.
func Denial(op fabric.Op) error {
	if op == fabric.OpClaimNext {
		return fabric.ErrEmpty
	}
	return fabric.ErrRefused
}

// CheckTarget wants an endpoint, and none of the settings that only HTTP has.
func CheckTarget(target fabric.Target) error {
	switch {
	case len(target.URLs) == 0:
		return errors.New("target.url is missing")
	case len(target.Headers) > 0 || target.ReplicaHeader != "" || target.HTTP != fabric.HTTPAuto:
		return errors.New("target.headers, target.http and target.replica_header are for HTTP, which this driver does not speak: remove them")
	}
	return nil
}

// CheckURLs also checks that each endpoint has a host and one of the schemes.
// Its errors never quote a URL, which may hold a password.
func CheckURLs(target fabric.Target, schemes ...string) error {
	if err := CheckTarget(target); err != nil {
		return err
	}
	for i, text := range target.URLs {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Hostname() == "" || !slices.Contains(schemes, parsed.Scheme) {
			return fmt.Errorf("target.url number %d is not of the form %s://[user:password@]host:port", i+1, strings.Join(schemes, "|"))
		}
	}
	return nil
}

// Endpoint returns the agent's URL, which [CheckURLs] has passed, with the port filled in.
func Endpoint(target fabric.Target, agent fabric.Agent, defaultPort string) *url.URL {
	endpoint, _ := url.Parse(target.URL(agent))
	if endpoint.Port() == "" {
		endpoint.Host = net.JoinHostPort(endpoint.Hostname(), defaultPort)
	}
	return endpoint
}

// Password returns the agent's own secret if it has one, and otherwise the URL's.
func Password(ctx context.Context, target fabric.Target, agent fabric.Agent, inURL string) (string, error) {
	if target.Credential == nil {
		return inURL, nil
	}
	return target.Credential(ctx, agent)
}

// TLS returns the settings for a secure connection to host.
func TLS(target fabric.Target, host string) *tls.Config {
	config := &tls.Config{}
	if target.TLS != nil {
		config = target.TLS.Clone()
	}
	if config.ServerName == "" {
		config.ServerName = host
	}
	return config
}

// UserGuarantees is what is assumed of a user's own queries or scripts.
// Checking the holder is expected of them; checking the deadline as well is not.
func UserGuarantees(tolerance time.Duration) (fabric.Guarantees, string) {
	return fabric.Guarantees{LateAccepted: true, Tolerance: tolerance},
		"Unless the scenario sets late_holder: refused, a lapsed lease may work until the next claim."
}

// SumOverEndpoints has the operator count something at every endpoint. Its error is that of any that failed.
func SumOverEndpoints(target fabric.Target, count func(fabric.Target, fabric.Agent) (int, error)) (sum int, failures error) {
	for _, endpoint := range target.URLs {
		only := Direct(target)
		only.URLs = []string{endpoint}
		counted, err := count(only, Operator)
		sum, failures = sum+counted, cmp.Or(failures, err)
	}
	return sum, failures
}
