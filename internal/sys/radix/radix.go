// Package radix sorts by time, several times as fast as comparing does.
package radix

import "time"

// Place stands in for a larger element while it is sorted.
type Place struct {
	At    time.Duration
	Index int
}

const digitBits = 10

// Sort is stable. The spare must be at least as long as places, and is overwritten.
func Sort(places, spare []Place) {
	if sortFewMoves(places) {
		return
	}
	least, most := places[0].At, places[0].At
	for _, p := range places {
		least, most = min(least, p.At), max(most, p.At)
	}
	from, to := places, spare[:len(places)]
	for shift := uint(0); uint64(most-least)>>shift != 0; shift += digitBits {
		digit := func(p Place) uint64 { return uint64(p.At-least) >> (shift % 64) % (1 << digitBits) }
		var next [1 << digitBits]uint32
		for _, p := range from {
			next[digit(p)]++
		}
		var sum uint32
		for i, count := range &next {
			next[i], sum = sum, sum+count
		}
		for _, p := range from {
			to[next[digit(p)]] = p
			next[digit(p)]++
		}
		from, to = to, from
	}
	copy(places, from)
}

// sortFewMoves is an insertion sort, which is faster for places that are few or nearly in
// order. It gives up as soon as they turn out to be neither.
func sortFewMoves(places []Place) (done bool) {
	const movesEach = 8
	allowed := 1 << digitBits
	for i, p := range places {
		to := i
		for ; to > 0 && places[to-1].At > p.At; to-- {
			places[to] = places[to-1]
		}
		if places[to], allowed = p, allowed+movesEach-(i-to); allowed < 0 {
			return false
		}
	}
	return true
}
