package httpapi

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric/reply"
	"github.com/leasesoak/leasesoak/internal/described"
)

// Options describe the API. Create, ClaimNext and Complete are required, or
// else Items, Claim and Release.
type Options struct {
	// Setup makes the run's queue, and may be sent again. Cleanup removes it.
	Setup   *Call `yaml:"setup,omitempty"`
	Cleanup *Call `yaml:"cleanup,omitempty"`

	Create     *Call `yaml:"create,omitempty"`
	Admit      *Call `yaml:"admit,omitempty"`
	Claim      *Call `yaml:"claim,omitempty"`
	ClaimNext  *Call `yaml:"claim_next,omitempty"`
	Heartbeat  *Call `yaml:"heartbeat,omitempty"`
	Complete   *Call `yaml:"complete,omitempty"`
	Release    *Call `yaml:"release,omitempty"`
	Invalidate *Call `yaml:"invalidate,omitempty"`
	Get        *Call `yaml:"get,omitempty"`
	// List must return all unfinished tasks in one reply.
	List *Call `yaml:"list,omitempty"`

	reply.Reading `yaml:",inline"`
	// Statuses maps the target's words for a task's state to proposed, open,
	// claimed, completed, invalidated or missing.
	Statuses map[string]string `yaml:"statuses,omitempty"`
	// Items are the ids of a fabric whose tasks are a fixed list.
	Items []string `yaml:"items,omitempty"`
	// FixedLease, such as 30s, is the lease of a target that cannot be asked for one.
	FixedLease string `yaml:"fixed_lease,omitempty"`
}

// Call is a request with placeholders, and how its reply is read.
type Call struct {
	// Request is a method and a path below the target's URL: POST /jobs/{id}/renew.
	Request string            `yaml:"request"`
	Headers map[string]string `yaml:"headers,omitempty"`
	// Body is JSON, or a form where the Content-Type says so.
	Body          string `yaml:"body,omitempty"`
	reply.Reading `yaml:",inline"`
}

// Validate reports the first thing wrong with the options.
func (o Options) Validate() error {
	_, _, err := o.compile(nil)
	return err
}

// compile takes the headers that the target puts on every request.
func (o Options) compile(common map[string]string) (*described.Fabric, map[described.Name]*request, error) {
	calls := map[described.Name]*Call{
		described.Setup: o.Setup, described.Cleanup: o.Cleanup, described.Create: o.Create, described.Admit: o.Admit,
		described.Claim: o.Claim, described.ClaimNext: o.ClaimNext, described.Heartbeat: o.Heartbeat, described.Complete: o.Complete,
		described.Release: o.Release, described.Invalidate: o.Invalidate, described.Get: o.Get, described.List: o.List,
	}
	spec := described.Spec{
		Calls: map[described.Name]described.Call{}, Defaults: o.Reading, Statuses: o.Statuses, Items: o.Items, FixedLease: o.FixedLease,
	}
	requests := map[described.Name]*request{}
	for _, name := range described.Names {
		call := calls[name]
		if call == nil {
			continue
		}
		parsed, err := parseRequest(name, call, common)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		requests[name] = parsed
		spec.Calls[name] = described.Call{Templates: parsed.templates(), Reading: call.Reading}
	}
	compiled, err := spec.Compile()
	return compiled, requests, err
}
