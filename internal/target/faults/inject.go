package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/target"
)

// commandTimeout bounds a user's setup, inject or heal command.
const commandTimeout = 10 * time.Minute

// ErrNoHold marks the error of a fault that harmed nothing, so that the run has not
// tested it. Nothing is left to heal once [Heal] has returned it.
var ErrNoHold = errors.New("did not take hold")

// Inject begins a process or command fault; the others are a [Proxy]'s or a [Database]'s.
// A command's output goes to log, which may be nil. Injecting twice affects a
// process once, and runs a command twice.
func Inject(ctx context.Context, written []Fault, fleet *Fleet, fault Planned, log io.Writer) error {
	var err error
	switch {
	case fault.OnNetwork():
	case fault.Kind == Command:
		err = runCommand(ctx, written[fault.Spec].Inject, log)
	default:
		err = fleet.with(fault.Process, func(m *member) error { return m.inject(fault) })
	}
	return explain("inject", fault, err)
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
		err = fleet.heal(ctx, fault)
	}
	return explain("heal", fault, err)
}

func explain(step string, fault Planned, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNoHold):
		return fmt.Errorf("the fault %q %w", fault, err)
	}
	return fmt.Errorf("%s %q: %w", step, fault, err)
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
