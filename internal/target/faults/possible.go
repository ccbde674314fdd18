package faults

import (
	"fmt"
	"sync"

	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/target/faketime"
	"github.com/leasesoak/leasesoak/internal/target/mesh"
)

var checkMesh = sync.OnceValue(mesh.Check)

// Possible says why this machine cannot carry the fault out on those processes, as far
// as that shows before they start.
func Possible(fault Fault, processes []Process) error {
	if fault.Kind == Isolate {
		if err := checkMesh(); err != nil {
			return fmt.Errorf("isolate cannot work here: %w", err)
		}
	}
	for _, p := range processes {
		if fault.Kind != Clock || !fault.MayStrike(p.Name, processes) {
			continue
		}
		// A reference that is not set is reported by itself.
		argv, _ := secrets.ExpandAll(p.Command)
		if err := faketime.Check(argv); err != nil {
			return fmt.Errorf("the clock of process %s cannot be moved: %w", p.Name, err)
		}
	}
	return nil
}

// MayStrike reports whether a fault on a process can fall on the one of that name.
func (f Fault) MayStrike(name string, processes []Process) bool {
	return f.Process == "" || f.Process == name || f.AimsAtLeader(processes) && name != Consumer
}
