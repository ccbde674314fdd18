package command

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/google/shlex"

	"github.com/leasesoak/leasesoak/fabric/custom"
	"github.com/leasesoak/leasesoak/internal/wire/templated"
)

// Options describe the calls of a program that is run once for each. With no
// options at all, the program speaks the line protocol.
type Options custom.Options[Call]

// Call is one run of the program, and how its stdout and exit status are read.
type Call struct {
	// Args follow the target's command. A placeholder's value stays within its argument.
	Args           Args `yaml:"args"`
	custom.Reading `yaml:",inline"`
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
	if o.usesLineProtocol() {
		return nil
	}
	_, _, err := o.compile()
	return err
}

func (o Options) usesLineProtocol() bool { return reflect.ValueOf(o).IsZero() }

func (o Options) compile() (*templated.Fabric, map[templated.Name]templated.Call, error) {
	spec, calls := templated.NewSpec(custom.Options[Call](o))
	for _, name := range templated.Names {
		call := calls[name]
		if call == nil {
			continue
		}
		templates := make([]templated.Template, len(call.Args))
		for i, arg := range call.Args {
			var err error
			if templates[i], err = templated.Parse(name, arg); err != nil {
				return nil, nil, fmt.Errorf("%s: args: %w", name, err)
			}
		}
		spec.Calls[name] = templated.Call{Templates: templates, Reading: call.Reading}
	}
	compiled, err := spec.Compile()
	return compiled, spec.Calls, err
}
