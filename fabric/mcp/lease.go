package mcp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// spread is how far apart two lengths are asked for, to see whether the server follows.
const spread = 5

// yardsticks are lease lengths in seconds to compare others with. A server that clamps
// leases to a range is likely to grant at least one of them as asked.
var yardsticks = []int64{60, 15, 600, 2, 3600}

var errLeaseUnknown = errors.New("cannot learn from the server's deadlines how long a lease it grants: " +
	"set target.options.fixed_lease")

// leaseMeter measures leases against each other. The server's clock is never compared
// with ours: only the time between two of its deadlines, with the time between the calls.
type leaseMeter struct {
	*preparation
	// step is the finest unit seen in a deadline, or zero before the first.
	step time.Duration
}

func (s *preparation) learnLease(ctx context.Context) error {
	r := &leaseMeter{preparation: s}
	asked, granted := wholeSeconds(s.run.Lease), int64(s.driver.options.FixedLease/time.Second)
	var err error
	if s.yardstick, _, err = r.sample(ctx, asked); err == nil && granted == 0 {
		granted, err = r.granted(ctx, asked)
	}
	if err != nil {
		return err
	}
	s.surface.Asked, s.surface.Granted = asked, granted
	s.profile.Lease = time.Duration(granted) * time.Second
	if granted != asked {
		s.note("The server grants a lease of %s when asked for %s, so the run is judged by %[1]s.", s.profile.Lease, s.run.Lease)
	} else if s.profile.Lease != s.run.Lease {
		s.note("Leases are whole seconds, so the run asks for %s in place of %s.", s.profile.Lease, s.run.Lease)
	}
	guarantees := &s.profile.Guarantees
	guarantees.Tolerance = max(guarantees.Tolerance, driverkit.Tolerance(time.Millisecond, s.profile.Lease))
	s.wholeSeconds = r.step == 0 || r.step == time.Second
	return nil
}

func (r *leaseMeter) granted(ctx context.Context, asked int64) (int64, error) {
	// A server that turns a longer lease down would have turned this one down, not clamped it.
	if gap, err := r.gap(ctx, asked, asked+spread); argumentsRejected(err) || (err == nil && gap == spread) {
		return asked, nil
	} else if err != nil {
		return 0, err
	}
	for _, yardstick := range yardsticks {
		gap, err := r.gap(ctx, yardstick, yardstick+spread)
		if argumentsRejected(err) || (err == nil && gap != spread) {
			continue
		}
		if err == nil {
			gap, err = r.gap(ctx, yardstick, asked)
		}
		if err == nil && (yardstick+gap < 1 || yardstick+gap > maxSeconds) {
			err = errLeaseUnknown
		}
		return yardstick + gap, err
	}
	return 0, errLeaseUnknown
}

// gap returns how many seconds longer the lease is that the server grants when asked for b
// than when asked for a. Each pair of samples narrows the possible range, and sampling
// goes on until one whole number is left. Where deadlines are cut to whole seconds, three
// samples within one second are enough.
func (r *leaseMeter) gap(ctx context.Context, a, b int64) (int64, error) {
	const maxSamples = 16
	least, most := math.Inf(-1), math.Inf(1)
	var last grant
	var lastDeadline time.Time
	for i := range maxSamples {
		got, deadline, err := r.sample(ctx, []int64{a, b}[i%2])
		if err != nil {
			return 0, err
		}
		if deadline.IsZero() {
			return 0, errLeaseUnknown
		}
		if i > 0 {
			// A server that tells fine times may still read a coarse clock.
			slack, apart := max(r.step, 50*time.Millisecond), deadline.Sub(lastDeadline)
			low := (apart - got.received.Sub(last.sent) - slack).Seconds()
			high := (apart - got.sent.Sub(last.received) + slack).Seconds()
			if i%2 == 0 {
				low, high = -high, -low
			}
			least, most = max(least, math.Ceil(low)), min(most, math.Floor(high))
		}
		if least == most {
			return int64(least), nil
		}
		if least > most {
			least, most = math.Inf(-1), math.Inf(1)
		}
		last, lastDeadline = got, deadline
	}
	return 0, errLeaseUnknown
}

// sample claims and finishes a new task each time. Reusing one could run into a limit on
// its attempts, and renewing one would rely on heartbeat, which the run has yet to test.
func (r *leaseMeter) sample(ctx context.Context, seconds int64) (grant, time.Time, error) {
	got, err := r.takeProbe(ctx, r.first, seconds)
	if err != nil {
		return got, time.Time{}, fmt.Errorf("asking for a lease of %d s: %w", seconds, err)
	}
	deadline, step := got.view.deadline()
	if r.step == 0 || (step != 0 && step < r.step) {
		r.step = step
	}
	r.finish(ctx, got)
	return got, deadline, nil
}
