package main

import (
	"cmp"
	"context"
	"strconv"
	"time"
)

const mostScaleRatio = 12.0

// size is what a paced run asks for.
type size struct {
	name         string
	agents, rate int
	duration     time.Duration
}

// scale compares a paced run with runs that have ten times one of its sizes.
// Starting and stopping cost the same in each, which would flatter the ratio, so
// the goal is for what a run costs beyond the least one.
func (b *bench) scale(ctx context.Context) error {
	const rate = 400
	agents, duration := cmp.Or(b.agents, 500), b.duration
	var cpu []float64
	for i, s := range []size{
		{"least", 16, 50, 3 * time.Second},
		{"base", agents, rate, duration},
		{"10 times the agents", 10 * agents, rate, duration},
		{"10 times the tasks", agents, 10 * rate, duration},
		{"10 times the duration", agents, rate, 10 * duration},
	} {
		// So few tasks must be held for a while, audited and let lapse to put every invariant to the test.
		_, spent, err := b.soak(ctx, s.name, "--set", "work=10ms", "--set", "mix.audit=100", "--set", "mix.zombie=10",
			"--agents", strconv.Itoa(s.agents), "--rate", strconv.Itoa(s.rate), "--duration", s.duration.String())
		if err != nil {
			return err
		}
		if cpu = append(cpu, spent.cpu.Seconds()); i > 1 {
			beyond := (cpu[i] - cpu[0]) / (cpu[1] - cpu[0])
			b.goal(beyond <= mostScaleRatio, "  %.1f times the CPU, and %.1f beyond the least run (at most %g)", cpu[i]/cpu[1], beyond, mostScaleRatio)
		}
	}
	return nil
}
