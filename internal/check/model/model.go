// Package model says what a correct fabric could have done to one task. It keeps
// every state that the task may be in, and tells which of them fit a call. It
// knows nothing of invariants, findings or witnesses.
//
// Every shortcut that keeps this cheap adds states and never removes one, so a
// shortcut can hide a violation but cannot invent one.
package model

import (
	"cmp"
	"math"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Model is a correct fabric with the given guarantees.
type Model struct {
	Promised fabric.Guarantees
	// Delays says that tasks can be made to wait, by a delay or by a fail.
	Delays bool
	// CreateMatters says that a create may give its task a group, a unique value or a priority.
	CreateMatters bool
	// Now is the time being judged.
	Now time.Duration
	// LongestLease is the longest that any call has asked for.
	LongestLease time.Duration
	Around       Surroundings
	// The rest is scratch space.
	reachable, fitting stateSet
	rooms              [][]State
}

// New returns a model in which nothing has happened yet.
func New(header *history.Header) Model {
	delays := header.Features.Has(fabric.FeatureDelay) || header.Has(fabric.OpFail)
	lasting := header.Features.Has(fabric.FeatureGroup | fabric.FeatureUnique | fabric.FeaturePriority)
	return Model{Promised: header.Guarantees, Delays: delays, CreateMatters: lasting, Now: Never, Around: newSurroundings()}
}

// OfferLimit is offer_within, or Forever while that cannot be told.
func (m *Model) OfferLimit() time.Duration {
	return cmp.Or(m.Promised.OfferWithin, Plus(m.LongestLease, m.LongestLease), Forever)
}

// Grace is how long after its deadline a lease may still be found live.
func (m *Model) Grace() time.Duration { return Plus(m.Promised.ExpirySlack, m.Promised.Tolerance) }

// The ends of time. LongAgo is before any record, but did happen.
const (
	Never   = time.Duration(math.MinInt64)
	LongAgo = Never + 1
	Forever = fabric.Unbounded
)

// Plus adds a length to a time, and stops at Forever.
func Plus(at, length time.Duration) time.Duration {
	if length == Forever || at > Forever-length {
		return Forever
	}
	return at + length
}

// Minus takes a length from a time, and stops at Never.
func Minus(at, length time.Duration) time.Duration {
	if length == Forever || at < Never+length {
		return Never
	}
	return at - length
}
