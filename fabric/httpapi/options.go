package httpapi

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric/custom"
	"github.com/leasesoak/leasesoak/internal/wire/templated"
)

// Options describe the API.
type Options custom.Options[Call]

// Call is a request with placeholders, and how its reply is read.
type Call struct {
	// Request is a method and a path below the target's URL: POST /jobs/{id}/renew.
	Request string            `yaml:"request"`
	Headers map[string]string `yaml:"headers,omitempty"`
	// Body is JSON, or a form where the Content-Type says so.
	Body           string `yaml:"body,omitempty"`
	custom.Reading `yaml:",inline"`
}

// Validate reports the first thing wrong with the options.
func (o Options) Validate() error {
	_, _, err := o.compile(nil)
	return err
}

// compile takes the headers that the target puts on every request.
func (o Options) compile(common map[string]string) (*templated.Fabric, map[templated.Name]*request, error) {
	spec, calls := templated.NewSpec(custom.Options[Call](o))
	requests := map[templated.Name]*request{}
	for _, name := range templated.Names {
		call := calls[name]
		if call == nil {
			continue
		}
		parsed, err := parseRequest(name, call, common)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		requests[name], spec.Secrets = parsed, append(spec.Secrets, parsed.secrets()...)
		spec.Calls[name] = templated.Call{Templates: parsed.templates(), Reading: call.Reading}
	}
	compiled, err := spec.Compile()
	return compiled, requests, err
}
