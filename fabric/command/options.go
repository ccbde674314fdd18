package command

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/google/shlex"

	"github.com/leasesoak/leasesoak/fabric/reply"
	"github.com/leasesoak/leasesoak/internal/described"
)

// Options describe the calls of a program that is run once for each. Create,
// ClaimNext and Complete are required, or else Items, Claim and Release.
//
// With no options at all, the program speaks the line protocol.
type Options struct {
	// Setup makes the run's queue, and may run again. Cleanup removes it.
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
	// List must print all unfinished tasks.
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

// Call is one run of the program, and how its stdout and exit status are read.
type Call struct {
	// Args follow the target's command. A placeholder's value stays within its argument.
	Args          Args `yaml:"args"`
	reply.Reading `yaml:",inline"`
}

// Args are arguments with placeholders.
type Args []string

// UnmarshalYAML reads a list, or one string split as a shell would split it.
func (a *Args) UnmarshalYAML(decode func(any) error) (err error) {
	var line string
	if decode(&line) != nil {
		return decode((*[]string)(a))
	}
	if *a, err = shlex.Split(line); err != nil {
		return errors.New("args has an unclosed quote or ends in a backslash")
	}
	return nil
}

// Validate reports the first thing wrong with the options.
func (o Options) Validate() error {
	if o.meanLines() {
		return nil
	}
	_, _, err := o.compile()
	return err
}

func (o Options) meanLines() bool { return reflect.ValueOf(o).IsZero() }

func (o Options) compile() (*described.Fabric, map[described.Name]described.Call, error) {
	calls := map[described.Name]*Call{
		described.Setup: o.Setup, described.Cleanup: o.Cleanup, described.Create: o.Create, described.Admit: o.Admit,
		described.Claim: o.Claim, described.ClaimNext: o.ClaimNext, described.Heartbeat: o.Heartbeat, described.Complete: o.Complete,
		described.Release: o.Release, described.Invalidate: o.Invalidate, described.Get: o.Get, described.List: o.List,
	}
	spec := described.Spec{
		Calls: map[described.Name]described.Call{}, Defaults: o.Reading, Statuses: o.Statuses, Items: o.Items, FixedLease: o.FixedLease,
	}
	for _, name := range described.Names {
		call := calls[name]
		if call == nil {
			continue
		}
		templates := make([]described.Template, len(call.Args))
		for i, arg := range call.Args {
			var err error
			if templates[i], err = described.Parse(name, arg); err != nil {
				return nil, nil, fmt.Errorf("%s: args: %w", name, err)
			}
		}
		spec.Calls[name] = described.Call{Templates: templates, Reading: call.Reading}
	}
	compiled, err := spec.Compile()
	return compiled, spec.Calls, err
}
