package faults

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/target"
)

// commandTimeout bounds a user's setup, inject or heal command.
const commandTimeout = 10 * time.Minute

// Inject begins a process or command fault; a network fault is the proxy's.
// A command's output goes to log, which may be nil. Injecting twice affects a
// process once, and runs a command twice.
func Inject(ctx context.Context, written []Fault, fleet *Fleet, fault Planned, log io.Writer) error {
	var err error
	switch {
	case fault.OnNetwork():
	case fault.Kind == Command:
		err = runCommand(ctx, written[fault.Spec].Inject, log)
	default:
		err = fleet.with(fault.Process, func(m *member) error { return m.inject(fault.Kind) })
	}
	if err != nil {
		return fmt.Errorf("inject %q: %w", fault, err)
	}
	return nil
}

// Heal ends a process or command fault, and returns once the process is ready.
// It is safe whether or not the fault is in force.
func Heal(ctx context.Context, written []Fault, fleet *Fleet, fault Planned, log io.Writer) error {
	var err error
	switch {
	case fault.OnNetwork():
	case fault.Kind == Command:
		err = runCommand(ctx, written[fault.Spec].Heal, log)
	default:
		err = fleet.with(fault.Process, func(m *member) error {
			if err := m.ensureRunning(ctx); err != nil {
				return err
			}
			return m.awaitReady(ctx)
		})
	}
	if err != nil {
		return fmt.Errorf("heal %q: %w", fault, err)
	}
	return nil
}

func runCommand(ctx context.Context, command target.Command, log io.Writer) error {
	if len(command) == 0 {
		return nil
	}
	argv, err := secrets.ExpandAll(command)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return process.Run(ctx, argv, nil, log)
}
