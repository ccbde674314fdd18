package mcp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// Options are the driver's settings. The zero value learns everything from the server.
type Options struct {
	// Domain is where the tasks go. The default is one of the run's own if the
	// server allows that, and otherwise the server's.
	Domain string `yaml:"domain,omitempty"`
	// Protocol is auto, modern, legacy or a protocol version.
	Protocol string `yaml:"protocol,omitempty"`
	// Processes is per_agent or shared, for a server on stdio. The default is
	// per_agent if the server's processes share their tasks.
	Processes string `yaml:"processes,omitempty"`
	// Connections caps the HTTP connections of one cohort, which its agents then
	// share. Zero gives each agent its own.
	Connections int `yaml:"connections,omitempty"`
	// FixedLease is the lease that the server really grants, for a server
	// whose answers do not show it.
	FixedLease time.Duration `yaml:"fixed_lease,omitempty"`
	// Refused are phrases that mark a tool's error as a no because of the task's
	// state, beside the refusals that Prepare learns. Letter case does not count.
	Refused []string `yaml:"refused,omitempty"`
	// Missing are phrases by which get_task says that there is no such task.
	Missing []string `yaml:"missing,omitempty"`
}

const (
	perAgent      = "per_agent"
	sharedProcess = "shared"

	maxConnections = 1 << 20
	maxSeconds     = 366 * 24 * 60 * 60
)

// Validate reports a mistake that shows without knowing the target.
func (o Options) Validate() error {
	switch mode := o.processMode(); {
	case mode != "" && mode != perAgent && mode != sharedProcess:
		return fmt.Errorf("processes %q is not one of auto, %s, %s", o.Processes, perAgent, sharedProcess)
	case o.Connections < 0 || o.Connections > maxConnections:
		return fmt.Errorf("connections must be from 0 to %d", maxConnections)
	case slices.ContainsFunc(slices.Concat(o.Refused, o.Missing), func(phrase string) bool { return strings.TrimSpace(phrase) == "" }):
		return errors.New("refused and missing cannot have an empty phrase, which every error would match")
	case o.FixedLease < 0 || o.FixedLease > maxSeconds*time.Second || o.FixedLease%time.Second != 0:
		return fmt.Errorf("fixed_lease must be whole seconds, from 0 to %d", maxSeconds)
	}
	_, err := mcpwire.ParseProtocol(o.Protocol)
	return err
}

// processMode is empty where Prepare is to choose.
func (o Options) processMode() string {
	mode := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(o.Processes)), "-", "_")
	if mode == "auto" {
		return ""
	}
	return mode
}

func (o Options) suit(target fabric.Target) error {
	switch stdio := len(target.Command) > 0; {
	case o.processMode() != "" && !stdio:
		return errors.New("processes applies to a command, not to a URL")
	case o.Connections > 0 && stdio:
		return errors.New("connections applies to a URL, not to a command")
	case stdio && target.Credential != nil:
		return errors.New("credentials apply to a URL: a command gets its secrets from the environment")
	}
	return nil
}
