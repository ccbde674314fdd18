package main

import (
	"cmp"
	"context"
	"strconv"
	"time"
)

const mostScaleRatio = 12.0

// scale compares a paced run with runs that have ten times one of its sizes.
func (b *bench) scale(ctx context.Context) error {
	const rate = 200
	agents, duration := cmp.Or(b.agents, 64), b.duration/5
	soak := func(name string, agents, rate int, duration time.Duration) (cost, error) {
		// So few tasks must be held for a while, audited and let lapse to put every invariant to the test.
		_, spent, err := b.soak(ctx, name, "--set", "work=10ms", "--set", "mix.audit=100", "--set", "mix.zombie=10",
			"--agents", strconv.Itoa(agents), "--rate", strconv.Itoa(rate), "--duration", duration.String())
		return spent, err
	}
	base, err := soak("base", agents, rate, duration)
	if err != nil {
		return err
	}
	for _, larger := range []struct {
		name         string
		agents, rate int
		duration     time.Duration
	}{
		{"10 times the agents", 10 * agents, rate, duration},
		{"10 times the tasks", agents, 10 * rate, duration},
		{"10 times the duration", agents, rate, 10 * duration},
	} {
		spent, err := soak(larger.name, larger.agents, larger.rate, larger.duration)
		if err != nil {
			return err
		}
		ratio := spent.cpu.Seconds() / base.cpu.Seconds()
		b.goal(ratio <= mostScaleRatio, "  %.1f times the CPU (at most %g)", ratio, mostScaleRatio)
	}
	return nil
}
