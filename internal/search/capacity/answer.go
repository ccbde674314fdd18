package capacity

import (
	"cmp"
	"math"
	"slices"
)

// aim returns the load that would be the answer if it held in full, or zero. It lies a
// margin under the limit, since no short trial can tell a slight overload from none.
func (l *loadSearch) aim() float64 { return l.aimAt(l.margin()) }

func (l *loadSearch) aimAt(margin float64) float64 {
	var load float64
	switch {
	case l.low != nil && l.low.load == l.most:
		return l.most
	case l.limit.load > 0:
		load = min(l.round(l.limit.load*(1-margin)), l.roundDown(l.limit.load))
		if l.high != nil && l.failedOnlyByChance(l.high.load) {
			load = min(load, l.roundDown(l.high.load*(1-l.precision/10)))
		} else if l.high != nil && l.high.load <= load*(1+l.precision/4) {
			load = min(l.round(l.high.load*(1-l.precision/2)), l.below(l.high.load))
		}
	case l.low == nil:
		return 0
	case l.high == nil:
		return l.low.load
	default:
		load = min(l.above(l.roundDown(l.high.load/(1+l.precision))), l.low.load)
	}
	if l.low != nil && l.goal <= l.low.load {
		// A goal that held is never undercut.
		load = max(load, l.goal)
	}
	return l.within(load)
}

// margin is the share by which the answer is to lie under the estimate.
func (l *loadSearch) margin() float64 {
	least := l.leastMargin()
	if l.limit.isCrossing() {
		// A few readings say little of their own error.
		least += l.precision / 10
	}
	return max(least, sureErrors*l.limit.spread)
}

// leastMargin is over half the precision, since it is worse to answer too much than too little.
func (p *plan) leastMargin() float64 { return 0.6 * p.precision }

// answer returns the load to give as the capacity, or nil. If there is no time to run the aim, a heavier
// load that kept the rules in full vouches for it. Its own load may be over the limit, since a queue can hide that.
func (l *loadSearch) answer() *level {
	confirmed, aim := l.confirmed(), l.aim()
	// A goal can raise the aim above the estimate, and is then met only by a trial of its own.
	safe := aim > 0 && l.high != nil && aim < l.high.load && aim <= cmp.Or(l.limit.load, aim)
	if !safe || l.isOnAim(confirmed) || l.hasTimeFor(l.fully(aim)) {
		return confirmed
	}
	return cmp.Or(l.voucher(aim), confirmed)
}

// voucher returns a load with the lightest full trial at or above it that kept the rules, or nil.
func (l *loadSearch) voucher(load float64) *level {
	if i := slices.IndexFunc(l.keptRules, func(s step) bool { return s.Load >= load }); i >= 0 {
		return &level{load: load, held: l.keptRules[i : i+1]}
	}
	return nil
}

// confirmed returns the load nearest the aim of those that have held in full, and under which none counts as too much.
func (l *loadSearch) confirmed() (best *level) {
	// It is worse to answer too much than too little.
	const tooMuch = 3
	aim := l.aim()
	miss := func(r *level) float64 {
		if r.load < l.goal && l.goal <= aim {
			// Any load that meets the goal is better than one that does not.
			return math.MaxFloat32 / r.load
		}
		return max(tooMuch*math.Log(r.load/aim), math.Log(aim/r.load))
	}
	for _, r := range l.levels {
		if l.low != nil && r.load <= l.low.load && slices.ContainsFunc(r.held, l.isFull) && (best == nil || miss(r) < miss(best)) {
			best = r
		}
	}
	return best
}

// isOnAim reports whether a confirmed load is so near the aim that another full trial would gain little.
func (l *loadSearch) isOnAim(answer *level) bool {
	if answer == nil {
		return false
	}
	aim, slack := l.aim(), l.precision/5
	if l.limit.isCrossing() {
		// Its error leaves less of the precision to spare.
		slack /= 2
	}
	switch {
	case answer.load == aim:
		return true
	case answer.load < l.goal && l.goal <= aim, l.high == nil && l.limit.load == 0, aim == l.most:
		return false
	case l.limit.load == 0 && answer.load < aim:
		// The aim is then the lowest load that is near enough.
		return false
	}
	return aim*(1-slack) <= answer.load && answer.load <= aim*(1+slack)
}

// upperEnd returns the heaviest load that is within the precision of a lighter one.
func (p *plan) upperEnd(load float64) float64 {
	return max(p.roundDown(load*(1+p.precision)), p.above(load))
}
