package faults

import (
	"fmt"

	"github.com/leasesoak/leasesoak/internal/target/mesh"
)

// Possible says why this machine cannot carry the fault out on those processes, as far
// as that shows before they start.
func Possible(fault Fault, processes []Process) error {
	if fault.Kind == Isolate {
		if err := mesh.Check(); err != nil {
			return fmt.Errorf("isolate cannot work here: %w", err)
		}
	}
	return nil
}
