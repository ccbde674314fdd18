package cohort

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// spareFiles are for the servers, logs and reports.
const spareFiles = 64

// Files is the least that a process must be able to open, and what it may.
type Files struct{ Needed, Limit uint64 }

// FilesFor counts the files of this process, as one of several that share the agents.
func FilesFor(s *scenario.Scenario, profile fabric.Profile, processes int) Files {
	each := 1
	switch {
	case !profile.ConnectionPerClient:
		each = 0
	case len(s.Target.Command) > 0:
		// A child's input and output.
		each = 2
	case slices.ContainsFunc(s.Faults, mayStrikeNetwork):
		// Both ends of the proxy's hop as well.
		each = 3
	}
	var limit syscall.Rlimit
	// It fails only for a resource that does not exist.
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return Files{Needed: uint64(LoadOf(s, profile.Lease).PeakAgents()*each/processes + spareFiles), Limit: limit.Cur}
}

// Check says what to do if there are too few.
func (f Files) Check() error {
	if f.Needed <= f.Limit {
		return nil
	}
	return fmt.Errorf("the agents need %d open files, and a process may have %d: raise `ulimit -n`, add workers, or share connections (for MCP, target.options.connections)", f.Needed, f.Limit)
}
