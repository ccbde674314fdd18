package model

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// MaxLostClaims is how many lost claims are counted. More may hold any number of tasks.
const MaxLostClaims = 1024

// LostClaims sums up the claims that may have taken a task without naming it.
type LostClaims struct {
	// From and Until span the latest unbroken run of their lifetimes, and
	// Before is the end of the run before it.
	From, Until, Before time.Duration
	// Shortest and Longest bound the leases that they asked for.
	Shortest, Longest time.Duration
	// Due holds the end of each agent's last such claim, in time outside faults.
	Due AgentTimes
	// Lapses has, in order, the last instant at which each claim may hold a task.
	// Uncounted is the latest time that was dropped from it.
	Lapses    []time.Duration
	Uncounted time.Duration
}

// NoteLostClaim takes a lost claim at its start, and returns its [Model.LifetimeEnd].
func (m *Model) NoteLostClaim(r *history.Record) (due time.Duration) {
	lost, due := &m.Around.Lost, m.LifetimeEnd(r)
	if lost.Until < m.Now {
		lost.From, lost.Before = r.Start, lost.Until
	}
	last := Plus(due, m.Around.FaultTotal)
	lost.From, lost.Until = min(lost.From, r.Start), max(lost.Until, last)
	lost.Shortest, lost.Longest = min(lost.Shortest, r.Lease), max(lost.Longest, r.Lease)
	lost.Due.raise(r.Agent, due)

	lapse := Plus(Plus(last, cmp.Or(r.Lease, Forever)), m.Grace())
	index, _ := slices.BinarySearch(lost.Lapses, lapse)
	// A claim for a batch counts once for each task that it may have taken.
	lost.Lapses = slices.Insert(lost.Lapses, index, slices.Repeat([]time.Duration{lapse}, min(max(r.Asked().Max, 1), MaxLostClaims+1))...)
	if over := len(lost.Lapses) - MaxLostClaims; over > 0 {
		lost.Uncounted, lost.Lapses = max(lost.Uncounted, lost.Lapses[over-1]), lost.Lapses[over:]
	}
	m.Around.sum()
	return due
}

// LostHolding returns how many lost claims may hold a task at the given time or later.
func (m *Model) LostHolding(from time.Duration) int {
	l := &m.Around.Lost
	// A lease that a clock has prolonged until then was timed no longer ago than this.
	from = Minus(from, m.skewSince(Minus(from, Plus(Plus(m.LongestLease, m.Grace()), 2*m.skewSince(Never)))))
	if l.Uncounted >= from {
		return math.MaxInt
	}
	index, _ := slices.BinarySearch(l.Lapses, from)
	return len(l.Lapses) - index
}

// LastLapse returns when no lost claim can hold a task any more.
func (l *LostClaims) LastLapse() time.Duration {
	if len(l.Lapses) == 0 {
		return l.Uncounted
	}
	return max(l.Uncounted, l.Lapses[len(l.Lapses)-1])
}

// delayLostClaims allows for a fault, which stops the clock of a request's lifetime
// and may hold up a sweep. A refill may even revive a lease that had lapsed.
func (m *Model) delayLostClaims(end, length time.Duration) {
	lost, afresh := &m.Around.Lost, Plus(Plus(end, m.LongestLease), m.Grace())
	if lost.Until >= m.Now {
		lost.Until = Plus(lost.Until, length)
	}
	delay := func(at time.Duration) time.Duration {
		if at == Never || at < m.Now && m.Promised.OnRestart != fabric.RestartRefills {
			return at
		}
		return max(Plus(at, length), afresh)
	}
	lost.Uncounted = delay(lost.Uncounted)
	for i, at := range lost.Lapses {
		lost.Lapses[i] = delay(at)
	}
}

// lostClaimUntil is the last instant at which an agent may have taken a task unawares.
func (m *Model) lostClaimUntil(agent history.AgentID) time.Duration {
	lost := &m.Around.Lost
	due := lost.Due.of(agent)
	if due == Never {
		return Never
	}
	return min(Plus(due, m.Around.FaultTotal), lost.Until)
}
