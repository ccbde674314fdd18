// Package target turns a scenario's target into a driver, in the process that
// dials it. It is where references become secrets, and it knows no one driver.
package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"unicode"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Driver builds the target's driver. With a nil dialer, agents connect directly.
func Driver(t scenario.Target, drivers []scenario.Driver, dialer func(context.Context, fabric.Agent, string) (net.Conn, error)) (fabric.Driver, error) {
	kind, err := scenario.FindDriver(drivers, t.Driver)
	if err != nil {
		return nil, err
	}
	resolved, err := resolve(t)
	if err != nil {
		return nil, err
	}
	resolved.Dialer = dialer
	driver, err := kind.Build(resolved, t.Options)
	if err != nil {
		return nil, errors.New(t.Redactor()(err.Error()))
	}
	return driver, nil
}

func resolve(t scenario.Target) (fabric.Target, error) {
	if err := t.CheckEnvironment(); err != nil {
		return fabric.Target{}, err
	}
	var env expander
	resolved := fabric.Target{URLs: env.all(t.URL), Command: env.all(t.Command), ReplicaHeader: t.ReplicaHeader}
	if len(t.Headers) > 0 {
		resolved.Headers = map[string]string{}
	}
	for name, value := range t.Headers {
		// A secret read from a file into the environment often ends in a newline.
		resolved.Headers[name] = strings.TrimSpace(env.one(value))
		if strings.ContainsFunc(resolved.Headers[name], unicode.IsControl) {
			return fabric.Target{}, fmt.Errorf("target.headers.%s: must be one line of text", name)
		}
	}
	c := t.Credentials
	c.File, c.Command, c.Prefix = env.one(c.File), env.all(c.Command), env.one(c.Prefix)
	if c.Header == "" && isHTTP(resolved.URLs) {
		c.Header, c.Prefix = "Authorization", cmp.Or(c.Prefix, "Bearer ")
	}
	var credentialErr, tlsErr error
	if resolved.Credential, credentialErr = credential(c); resolved.Credential != nil {
		resolved.CredentialHeader = c.Header
	}
	resolved.TLS, tlsErr = TLSConfig(t.TLS)
	return resolved, errors.Join(env.err, credentialErr, tlsErr)
}

func isHTTP(urls []string) bool {
	return len(urls) > 0 && (strings.HasPrefix(urls[0], "http://") || strings.HasPrefix(urls[0], "https://"))
}

// expander expands references, and keeps the first error.
type expander struct{ err error }

func (e *expander) one(text string) string {
	expanded, err := scenario.Expand(text)
	e.err = cmp.Or(e.err, err)
	return expanded
}

func (e *expander) all(texts []string) []string {
	var expanded []string
	for _, text := range texts {
		expanded = append(expanded, e.one(text))
	}
	return expanded
}
