package faults

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/leasesoak/leasesoak/internal/target/faketime"
	"github.com/leasesoak/leasesoak/internal/target/mesh"
)

// harm is a fault in force on a process.
type harm struct {
	kind Kind
	// cut is set for an isolation, and move for a clock fault.
	cut  *mesh.Cut
	move *faketime.Move
}

var errUnprepared = errors.New("the processes were not started for it")

// clockError marks an error of package faketime with [ErrNoHold], where that is what it means.
func clockError(err error) error {
	if errors.Is(err, faketime.ErrUnmoved) {
		return fmt.Errorf("%w, since %w", ErrNoHold, err)
	}
	return err
}

func (m *member) inject(fault Planned) error {
	if _, again := m.harms[fault.ID()]; again || m.exited() != nil {
		return m.exited()
	}
	begun := harm{kind: fault.Kind}
	var err error
	switch fault.Kind {
	case Pause:
		m.log.note("pausing")
		err = m.incarnation.Load().child.SignalTree(syscall.SIGSTOP)
	case Kill:
		err = m.kill()
		m.refreshMesh()
	case Restart:
		m.terminate()
		m.refreshMesh()
	case Isolate:
		if m.mesh == nil {
			return errUnprepared
		}
		m.log.note("isolating")
		begun.cut = m.mesh.Cut(m.network, fault.Direction != Out, fault.Direction != In)
	case Clock:
		if m.clock == nil {
			return errUnprepared
		}
		m.log.note(fmt.Sprintf("moving its clock by %v", fault.By))
		if begun.move, err = m.clock.Move(m.incarnation.Load().child, fault.By, fault.DriftTime()); err != nil {
			return clockError(err)
		}
	default:
		return fmt.Errorf("%q is not a fault of a process", fault.Kind)
	}
	m.harms[fault.ID()] = begun
	return err
}

// lift undoes a fault, but leaves it to the caller to make the process run again.
func (m *member) lift(fault Planned) error {
	ended := m.harms[fault.ID()]
	delete(m.harms, fault.ID())
	if ended.move != nil {
		m.log.note("setting its clock right")
		return clockError(ended.move.Undo())
	}
	if ended.cut != nil {
		m.log.note("rejoining")
		if !ended.cut.Mend() {
			return fmt.Errorf("%w: nothing was sent over TCP between %s and another started process, so make it last longer or name another process", ErrNoHold, m.name)
		}
	}
	return nil
}

// held reports whether a fault of such a kind is in force.
func (m *member) held(such func(Kind) bool) bool {
	for _, h := range m.harms {
		if such(h.kind) {
			return true
		}
	}
	return false
}
