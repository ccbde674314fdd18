package main

import "slices"

// comparison sums the rounds of leasesoak and a peer. A machine's speed drifts by more
// than the margin of a goal, and taking turns gives both about the same share of its slow spells.
type comparison struct {
	peer         string
	ours, theirs cost
	// ratios has one for each round.
	ratios []float64
}

func (c *comparison) add(ours, theirs cost) {
	c.ours, c.theirs = c.ours.plus(ours), c.theirs.plus(theirs)
	c.ratios = append(c.ratios, ours.perCPUSecond()/theirs.perCPUSecond())
}

func (b *bench) compare(c comparison, least float64) {
	ratio := c.ours.perCPUSecond() / c.theirs.perCPUSecond()
	b.goal(ratio >= least, "%.0f calls per CPU-second, %.2f times %s's (%.2f to %.2f by round; at least %g)",
		c.ours.perCPUSecond(), ratio, c.peer, slices.Min(c.ratios), slices.Max(c.ratios), least)
}
