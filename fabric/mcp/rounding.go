package mcp

import (
	"context"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

const (
	// Up to this length a second of doubt would hide too much, so it is worth waiting out a lease.
	longestTimedLease = 5 * time.Second
	// Probe leases start one phase apart throughout a second. If the server rounds to whole
	// seconds, at least one of them is then moved by most of a second.
	phases = 4
	phase  = time.Second / phases
)

// learnRounding deals with a server that shows whole seconds, or no deadline.
// It may also enforce whole seconds, ending leases up to one early or late.
func (s *preparation) learnRounding(ctx context.Context) error {
	if !s.wholeSeconds {
		return nil
	}
	if s.profile.Lease <= longestTimedLease && s.has(toolHeartbeat) {
		if exact, err := s.endsExactly(ctx); err != nil || exact {
			return err
		}
	}
	guarantees := &s.profile.Guarantees
	guarantees.Tolerance = max(guarantees.Tolerance, driverkit.Tolerance(time.Second, s.profile.Lease))
	s.note("The server's deadlines may be whole seconds, so a lease may end up to a second early or late.")
	return nil
}

// endsExactly reports whether leases begun all through a second are each
// honoured shortly before their end and refused shortly after it.
func (s *preparation) endsExactly(ctx context.Context) (bool, error) {
	trials, err := s.claimInPhases(ctx)
	if err != nil {
		return false, err
	}
	slices.SortFunc(trials, func(a, b trial) int { return a.due.Compare(b.due) })
	exact := true
	for _, next := range trials {
		if err := sleepUntil(ctx, next.due); err != nil {
			return false, err
		}
		_, err := s.use(ctx, s.first, toolHeartbeat, next.held)
		want := fabric.Refused
		if next.live {
			want = fabric.OK
		}
		// A refusal that came much later than planned proves nothing.
		exact = exact && fabric.OutcomeOf(err) == want && time.Since(next.due) < 2*phase
	}
	return exact, nil
}

// trial is a lease to be renewed when due, at which time it should be live or not.
type trial struct {
	held fabric.Lease
	due  time.Time
	live bool
}

// claimInPhases ends before the first trial is due, even for a lease of one second.
func (s *preparation) claimInPhases(ctx context.Context) ([]trial, error) {
	var trials []trial
	began := time.Now()
	for i := range phases {
		if err := sleepUntil(ctx, began.Add(time.Duration(i)*phase)); err != nil {
			return nil, err
		}
		for _, offset := range []time.Duration{-phase * 3 / 4, phase / 2} {
			got, err := s.takeProbe(ctx, s.first, s.surface.Asked)
			if err != nil {
				return nil, err
			}
			trials = append(trials, trial{got.held, got.received.Add(s.profile.Lease + offset), offset < 0})
		}
	}
	return trials, nil
}
