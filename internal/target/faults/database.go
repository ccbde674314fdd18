package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// connectionKiller is a driver that can have its server end the run's connections, and no others.
type connectionKiller interface {
	// KillConnections returns how many there were, even beside an error.
	KillConnections(context.Context, fabric.Run, fabric.Profile) (int, error)
}

// transactionHolder is a driver that can keep a transaction open, which stops its server
// from clearing dead rows away.
type transactionHolder interface {
	// HoldTransaction returns the function that ends it, which fails if it has not lasted.
	HoldTransaction(context.Context, fabric.Run) (end func(context.Context) error, err error)
}

const (
	// killEvery leaves the agents time to connect again and be in the middle of a call.
	killEvery = 200 * time.Millisecond
	// databaseTimeout bounds each step, since an overlapping fault may have stopped the server.
	databaseTimeout = 10 * time.Second
)

// Database carries out the faults that a driver asks of its server. It is safe for concurrent use.
type Database struct {
	Driver  fabric.Driver
	Run     fabric.Run
	Profile fabric.Profile
	// ends has, by the ID of each fault in force, the function that ends it.
	ends sync.Map
}

// Check tries a kind of fault out, to say why it cannot work. It must come before any load.
func (d *Database) Check(ctx context.Context, kind Kind) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	var err error
	if killer, can := d.Driver.(connectionKiller); can && kind == KillConnections {
		_, err = killer.KillConnections(ctx, d.Run, d.Profile)
	} else if holder, can := d.Driver.(transactionHolder); can && kind == LongTransaction {
		var end func(context.Context) error
		if end, err = holder.HoldTransaction(ctx, d.Run); err == nil {
			err = end(ctx)
		}
	} else {
		err = errors.New("the driver cannot do it")
	}
	if err != nil {
		return fmt.Errorf("%s cannot work: %w", kind, err)
	}
	return nil
}

// Inject begins a fault for which [Planned.OnDatabase] holds.
func (d *Database) Inject(ctx context.Context, fault Planned) error {
	killer, kills := d.Driver.(connectionKiller)
	holder, holds := d.Driver.(transactionHolder)
	switch {
	case kills && fault.Kind == KillConnections:
		d.ends.Store(fault.ID(), d.keepKilling(ctx, killer))
	case holds && fault.Kind == LongTransaction:
		ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
		defer cancel()
		end, err := holder.HoldTransaction(ctx, d.Run)
		if err != nil {
			return explain("inject", fault, fmt.Errorf("%w: %w", ErrNoHold, err))
		}
		d.ends.Store(fault.ID(), end)
	default:
		return explain("inject", fault, errors.New("the driver cannot do it"))
	}
	return nil
}

// keepKilling kills once before it returns, and then again and again until it is told to end.
func (d *Database) keepKilling(ctx context.Context, killer connectionKiller) (end func(context.Context) error) {
	killed, why := 0, errors.New("the server had none of the run's connections to end")
	kill := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
		defer cancel()
		count, err := killer.KillConnections(ctx, d.Run, d.Profile)
		killed, why = killed+count, cmp.Or(err, why)
	}
	kill()
	stop := make(chan struct{})
	var killing sync.WaitGroup
	killing.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(killEvery):
				kill()
			}
		}
	})
	return func(context.Context) error {
		close(stop)
		if killing.Wait(); killed == 0 {
			return why
		}
		return nil
	}
}

// Heal ends such a fault. It is safe whether or not the fault is in force.
func (d *Database) Heal(ctx context.Context, fault Planned) error {
	end, inForce := d.ends.LoadAndDelete(fault.ID())
	if !inForce {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	if err := end.(func(context.Context) error)(ctx); err != nil {
		return explain("heal", fault, fmt.Errorf("%w: %w", ErrNoHold, err))
	}
	return nil
}
