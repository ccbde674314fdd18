package faults

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Schedule is all that a run's faults are planned from.
type Schedule struct {
	Faults []Fault
	Seed   uint64
	// Duration is the time under load.
	Lease, Duration time.Duration
	// HasNetwork and Processes say what a random fault may affect.
	HasNetwork bool
	Processes  []Process
	// OfLibrary says that [Consumer] is among the processes.
	OfLibrary bool
	// Overlap lets every fault coincide with the others.
	Overlap bool
	// Lane is the one whose faults [Schedule.Next] returns.
	Lane int
}

func (s Schedule) laneOf(spec int) int {
	if s.Overlap || s.Faults[spec].Overlap {
		return spec + 1
	}
	return 0
}

// Lanes returns those that have a fault to come, in order. Each goes its own way.
func (s Schedule) Lanes() (lanes []int) {
	for s.Lane = range len(s.Faults) + 1 {
		if _, due := s.Next(0, nil); due {
			lanes = append(lanes, s.Lane)
		}
	}
	return lanes
}

// Next returns the fault that follows previous (nil at first), at or after a
// time under load. It is a pure function of its arguments.
//
// A lane's faults run one at a time. One that falls due while another is in force or
// healing is put off, not dropped; a repeating one does not pile up. All end a
// lease before the load does.
func (s Schedule) Next(after time.Duration, previous *Planned) (Planned, bool) {
	index, served := 0, slices.Repeat([]time.Duration{after}, len(s.Faults))
	var busyUntil time.Duration
	if previous != nil {
		index, busyUntil = previous.Index+1, previous.At+previous.For
		copy(served, previous.Served)
	}
	var next Planned
	var nextDue time.Duration
	found := false
	for spec := range s.Faults {
		if s.laneOf(spec) != s.Lane {
			continue
		}
		due, isDue := s.due(spec, served[spec])
		if !isDue || found && due >= nextDue {
			continue
		}
		fault, possible := s.draw(spec, index)
		fault.At = max(due, after)
		if due < busyUntil {
			// A lease of calm lets the earlier fault's recovery be measured.
			fault.At = max(busyUntil+s.Lease, after)
		}
		if possible && fault.At+fault.For <= s.Duration-s.Lease {
			next, nextDue, found = fault, due, true
		}
	}
	if found {
		served[next.Spec] = next.At + 1
		next.Served = served
	}
	return next, found
}

// What a random number is for.
const (
	forTime uint64 = iota + 1
	forKind
	forDetail
)

func (s Schedule) random(purpose uint64, spec int, count int64) *rand.Rand {
	return rand.New(rand.NewPCG(s.Seed, purpose<<60^uint64(spec)<<48^uint64(count)))
}

// due returns the first time, from the given one on, at which a spec is due.
func (s Schedule) due(spec int, from time.Duration) (time.Duration, bool) {
	at, every := s.Faults[spec].At.Of(s.Lease), s.Faults[spec].Every.Of(s.Lease)
	switch {
	case every <= 0:
		return at, at >= from
	case at > 0:
		return at + (max(0, from-at)+every-1)/every*every, true
	}
	for round := max(1, from/every); ; round++ {
		shift := s.random(forTime, spec, int64(round)).Float64()/2 - 0.25
		if due := round*every + scale(every, shift); due >= from {
			return due, true
		}
	}
}

// draw makes the choices that a spec leaves open.
func (s Schedule) draw(spec, index int) (Planned, bool) {
	given, random := s.Faults[spec], s.random(forDetail, spec, int64(index))
	fault := Planned{Lane: s.Lane, Index: index, Spec: spec, Kind: given.Kind, For: given.For.Of(s.Lease), OfLibrary: s.OfLibrary}
	fault.Direction, fault.By, fault.Drift = given.Direction, given.By.Of(s.Lease), given.Drift
	if given.Kind == Random {
		kinds := s.allowedKinds()
		if len(kinds) == 0 {
			return Planned{}, false
		}
		// Dealt from a shuffled deck, so that a short run sees every kind.
		deck := s.random(forKind, spec, int64(index/len(kinds))).Perm(len(kinds))
		fault.Kind = kinds[deck[index%len(kinds)]]
	}
	fault.Restarts = fault.Kind == Kill || fault.Kind == Restart ||
		fault.Kind == Command && given.Restarts
	if fault.OnNetwork() {
		fault.Share = given.Share
	}
	if fault.Kind == Delay {
		fault.Delay = given.Delay.Of(s.Lease)
	}
	if fault.Kind.OnProcess() {
		victims := s.Processes
		if fault.Kind == Isolate && s.OfLibrary {
			victims = slices.DeleteFunc(slices.Clone(victims), func(p Process) bool { return p.Name == Consumer })
		}
		if fault.Process = given.Process; fault.Process == "" && len(victims) > 0 {
			fault.Process = victims[random.IntN(len(victims))].Name
		}
		fault.OnLeader = given.AimsAtLeader(s.Processes)
	}
	return fault, true
}

func (s Schedule) allowedKinds() []Kind {
	var kinds []Kind
	if s.HasNetwork {
		kinds = append(kinds, networkKinds...)
	}
	if len(s.Processes) > 0 {
		kinds = append(kinds, processKinds...)
	}
	return kinds
}

func scale(length time.Duration, factor float64) time.Duration {
	return time.Duration(float64(length) * factor)
}
