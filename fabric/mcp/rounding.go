package mcp

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

const (
	// Up to this length a second of doubt would hide too much, so it is worth waiting out a lease.
	longestTimedLease = 5 * time.Second
	// Leases begun a phase apart for a second include one that rounding would move by most of it.
	phases = 4
	phase  = time.Second / phases
)

// learnRounding deals with a server that shows whole seconds, or no deadline.
// It may also enforce whole seconds, ending leases up to one early or late.
func (s *survey) learnRounding(ctx context.Context) error {
	if s.profile.Lease <= longestTimedLease && s.has(toolHeartbeat) {
		if exact, err := s.endsExactly(ctx); err != nil || exact {
			return err
		}
	}
	guarantees := &s.profile.Guarantees
	guarantees.Tolerance = max(guarantees.Tolerance, time.Second+s.profile.Lease/1000)
	s.note("The server's deadlines may be whole seconds, so a lease may end up to a second early or late.")
	return nil
}

// endsExactly reports whether leases begun all through a second are each
// honoured shortly before their end and refused shortly after it.
func (s *survey) endsExactly(ctx context.Context) (bool, error) {
	for _, offset := range []time.Duration{-phase, phase / 2} {
		grants, err := s.claimInPhases(ctx)
		if err != nil {
			return false, err
		}
		exact := true
		for _, got := range grants {
			due := got.received.Add(s.profile.Lease + offset)
			if err := sleepUntil(ctx, due); err != nil {
				return false, err
			}
			_, err := ask(ctx, s.first, toolHeartbeat, got.held.Task.ID, s.first.holding(got.held).seconds(s.surface.Asked))
			if err != nil && fabric.OutcomeOf(err) != fabric.Refused {
				return false, err
			}
			// A refusal that came much later than planned proves nothing.
			exact = exact && (err == nil) == (offset < 0) && time.Since(due) < 2*phase
		}
		for _, got := range grants {
			if err := s.finish(ctx, s.first, got.held); err != nil {
				return false, err
			}
		}
		if !exact {
			return false, nil
		}
	}
	return true, nil
}

func (s *survey) claimInPhases(ctx context.Context) ([]grant, error) {
	grants := make([]grant, phases)
	began := time.Now()
	for i := range grants {
		err := sleepUntil(ctx, began.Add(time.Duration(i)*phase))
		if err == nil {
			grants[i], err = s.takeProbe(ctx, s.first, s.surface.Asked)
		}
		if err != nil {
			return nil, err
		}
	}
	return grants, nil
}

func sleepUntil(ctx context.Context, when time.Time) error {
	select {
	case <-time.After(time.Until(when)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
