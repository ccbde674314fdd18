package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/target/faketime"
	"github.com/leasesoak/leasesoak/internal/target/mesh"
)

// Fleet is the processes of target.start. It is safe for concurrent use, and a
// nil Fleet is one with no processes.
type Fleet struct {
	members []*member
	// mesh is nil unless a process is to be isolated.
	mesh *mesh.Mesh
	// busy is shared by faults, and keeps them out of a restart or a stop of the whole fleet.
	busy    sync.RWMutex
	stopped bool
}

var errStopped = errors.New("the target's processes have been stopped")

// StartFleet starts the processes in order, and returns once all are ready.
// Each has the folder dir/NAME and the log dir/NAME.log. They outlive the
// context, until [Fleet.Stop] or the end of this process.
//
// Coming are the faults that they will meet, since some need a process to start in a special way.
func StartFleet(ctx context.Context, dir string, processes []Process, coming ...Fault) (*Fleet, error) {
	fleet := &Fleet{}
	for _, spec := range processes {
		m, err := newMember(dir, spec)
		if err != nil {
			return nil, fmt.Errorf("process %s: %w", spec.Name, err)
		}
		fleet.members = append(fleet.members, m)
	}
	err := fleet.prepareFor(coming, processes)
	if err == nil {
		err = fleet.start(ctx)
	}
	if err != nil {
		fleet.Stop()
		return nil, err
	}
	return fleet, nil
}

func (f *Fleet) prepareFor(coming []Fault, processes []Process) (err error) {
	for _, m := range f.members {
		if slices.ContainsFunc(coming, func(fault Fault) bool { return fault.Kind == Clock && fault.MayStrike(m.name, processes) }) {
			if m.clock, err = faketime.New(); err != nil {
				return fmt.Errorf("the clock of process %s cannot be moved: %w", m.name, err)
			}
		}
	}
	if slices.ContainsFunc(coming, func(fault Fault) bool { return fault.Kind == Isolate }) {
		if f.mesh, err = mesh.New(len(f.members)); err != nil {
			return fmt.Errorf("isolate cannot work here: %w", err)
		}
		for i, m := range f.members {
			m.mesh, m.network = f.mesh, i
		}
	}
	return nil
}

// start waits for each process to listen before it starts the next, since a server may
// need its database. It checks readiness only once all have started, since a node of a
// cluster may need its peers.
func (f *Fleet) start(ctx context.Context) error {
	for _, m := range f.members {
		if err := m.ensureRunning(ctx); err != nil {
			return err
		}
		if err := m.awaitPort(ctx); err != nil {
			return err
		}
	}
	for _, m := range f.members {
		if err := m.awaitReady(ctx); err != nil {
			return errors.Join(f.exitedBesides(m), err)
		}
	}
	return nil
}

// Restart stops every process gracefully, and starts them all again.
func (f *Fleet) Restart(ctx context.Context) error {
	if f == nil {
		return nil
	}
	f.busy.Lock()
	defer f.busy.Unlock()
	if f.stopped {
		return errStopped
	}
	if err := f.Exited(); err != nil {
		return err
	}
	f.terminate()
	return f.start(ctx)
}

// Stop ends every process for good, the last first.
func (f *Fleet) Stop() {
	if f == nil {
		return
	}
	f.busy.Lock()
	defer f.busy.Unlock()
	f.stopped = true
	f.terminate()
	for _, m := range f.members {
		m.log.Close()
		m.clock.Close()
	}
	if f.mesh != nil {
		f.mesh.Close()
	}
}

func (f *Fleet) terminate() {
	for _, m := range slices.Backward(f.members) {
		m.terminate()
	}
}

// Memory returns the resident bytes of all the processes and their descendants.
// Pages that they share count once for each.
func (f *Fleet) Memory() uint64 {
	if f == nil {
		return 0
	}
	var total uint64
	for _, m := range f.members {
		if incarnation := m.incarnation.Load(); incarnation != nil {
			total += incarnation.child.Memory()
		}
	}
	return total
}

// Exited reports the processes that have ended without our doing.
func (f *Fleet) Exited() error {
	if f == nil {
		return nil
	}
	return f.exitedBesides(nil)
}

func (f *Fleet) exitedBesides(skipped *member) error {
	var all error
	if f.mesh != nil {
		all = f.mesh.Broken()
	}
	for _, m := range f.members {
		if m != skipped {
			all = errors.Join(all, m.exited())
		}
	}
	return all
}

func (f *Fleet) with(name string, action func(*member) error) error {
	index := -1
	if f != nil {
		index = slices.IndexFunc(f.members, func(m *member) bool { return m.name == name })
	}
	if index < 0 {
		return fmt.Errorf("target.start has no process named %q", name)
	}
	f.busy.RLock()
	defer f.busy.RUnlock()
	if f.stopped {
		return errStopped
	}
	m := f.members[index]
	m.busy.Lock()
	defer m.busy.Unlock()
	return action(m)
}

// heal ends a fault, and waits for its process to be ready if that was stopped.
func (f *Fleet) heal(ctx context.Context, fault Planned) error {
	var revived *member
	err := f.with(fault.Process, func(m *member) error {
		if err := m.lift(fault); err != nil || !fault.Kind.stops() || m.held(Kind.stops) {
			return err
		}
		revived = m
		return m.ensureRunning(ctx)
	})
	if err != nil || revived == nil {
		return err
	}
	for {
		// It may need a peer that an overlapping fault still holds.
		excused := f.harmed()
		if err = revived.awaitReady(ctx); err == nil || ctx.Err() != nil || revived.exited() != nil || !excused && !f.harmed() {
			return err
		}
	}
}

// harmed reports whether a fault is in force on any process.
func (f *Fleet) harmed() bool {
	return slices.ContainsFunc(f.members, func(m *member) bool {
		m.busy.Lock()
		defer m.busy.Unlock()
		return len(m.harms) > 0
	})
}

// Starved reports whether the machine has kept a process from running for longer than
// limit. One goroutine calls it, a few times in each limit.
func (f *Fleet) Starved(limit time.Duration) (starved bool) {
	for i := 0; f != nil && i < len(f.members); i++ {
		if m := f.members[i]; m.incarnation.Load() != nil {
			m.starvation.Limit = limit
			starved = m.starvation.Sample(m.incarnation.Load().child) || starved
		}
	}
	return starved
}
