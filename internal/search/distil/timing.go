package distil

import (
	"cmp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// retimed returns the draft with each wait as the function has it.
func (d draft) retimed(wait func(index int, old time.Duration) time.Duration) draft {
	waits := d.waits()
	for index, old := range waits {
		if old > 0 {
			waits[index] = wait(index, old)
		}
	}
	return d.withWaits(waits)
}

// rushed has no waits but those within a fault or a blocked claim.
func (d draft) rushed() draft {
	return d.retimed(func(index int, old time.Duration) time.Duration {
		if d.races(index) && d.moves[index-1].lingers() {
			return old
		}
		return 0
	})
}

// brisk keeps the waits that a timer may explain. It ends the others' leases at once,
// and shortens a wait for a lapse to just past it.
func (d draft) brisk() draft {
	lapsed := d.lease + d.lease/10 + 2*d.header.Guarantees.Tolerance
	if slack := d.header.Guarantees.ExpirySlack; slack != fabric.Unbounded {
		lapsed += slack
	}
	return d.retimed(func(index int, old time.Duration) time.Duration {
		m := d.moves[index]
		ends := m.has(fabric.RoleHolder) && !m.is(fabric.OpHeartbeat) && m.accepted() && index < len(d.moves)-1 && old < d.lease*9/10
		switch {
		case d.races(index):
			return old
		case ends, d.moves[index-1].is(fabric.OpRelease) && m.has(fabric.RoleGrant):
			return 0
		}
		return min(old, lapsed)
	})
}

// closeCalls returns, for each move that is due at nearly a deadline, that deadline.
// Only a race should depend on so exact a time.
func (d draft) closeCalls() map[int]time.Duration {
	deadlines := map[int]time.Duration{}
	for index := range d.moves {
		racing := d.races(index) || index+1 < len(d.moves) && d.races(index+1)
		for _, earlier := range d.moves[:index] {
			if deadline := earlier.at + d.lease; !racing && earlier.startsTimer() && (d.moves[index].at-deadline).Abs() < d.lease/15 {
				deadlines[index] = deadline
			}
		}
	}
	return deadlines
}

// roomy takes those moves a tenth of a lease away from their deadlines, on the side that they
// were on. It also tries past their deadlines those that may have taken effect there.
func (d draft) roomy() (all []draft) {
	// A cut may have left a move with a time that it has nothing to count from.
	waits := d.waits()
	d = d.withWaits(waits)
	deadlines, last := d.closeCalls(), len(d.moves)-1
	for _, late := range []bool{false, true} {
		moved := draft{d.setting, slices.Clone(d.moves)}
		for index := 1; index <= last; index++ {
			m, before := &moved.moves[index], moved.moves[index-1].at
			inTime := index < last && m.has(fabric.RoleHolder) && m.accepted()
			switch deadline, isClose := deadlines[index]; {
			case isClose && m.at < deadline && (!late || inTime):
				m.at, m.spread = deadline-d.lease/10, 0
			case isClose:
				m.at, m.spread = deadline+d.lease/10, 0
			case waits[index] == 0:
				m.at = before
			}
			m.at = max(m.at, before)
		}
		all = append(all, moved)
	}
	return all
}

// quicker returns the draft without each of its waits in turn.
func (d draft) quicker() (all []draft) {
	for dropped, wait := range d.waits() {
		if wait > 0 {
			all = append(all, d.retimed(func(index int, old time.Duration) time.Duration {
				if index == dropped {
					return 0
				}
				return old
			}))
		}
	}
	return all
}

// nudged returns the draft with its last wait a little shorter, and a little longer. The
// recorded call may have taken effect well after it was sent, or at the very edge of the bug's window.
func (d draft) nudged() (all []draft) {
	last := len(d.moves) - 1
	if d.races(last) || d.waits()[last] == 0 {
		return nil
	}
	for _, by := range []time.Duration{-d.lease / 10, d.lease / 20, d.lease / 5} {
		all = append(all, d.retimed(func(index int, old time.Duration) time.Duration {
			if index == last {
				return old + by
			}
			return old
		}))
	}
	return all
}

// orderly keeps only the last race, and those with a fault or a blocked claim. Under load
// most calls that overlap do so by chance.
func (d draft) orderly() draft {
	waits := d.waits()
	d.moves = slices.Clone(d.moves)
	for first, end := 0, 0; first < len(d.moves); first = end {
		end = first + 1
		for end < len(d.moves) && d.races(end) {
			end++
		}
		group := d.moves[first:end]
		if end == len(d.moves) || slices.ContainsFunc(group, move.lingers) {
			continue
		}
		// A task is made free before it is granted, and granted before its new holder acts.
		granted := slices.DeleteFunc(slices.Clone(group), func(m move) bool { return !m.has(fabric.RoleGrant) })
		rank := func(m move) int {
			anew := slices.ContainsFunc(granted, func(grant move) bool { return grant.agent == m.agent })
			return slices.Index([]bool{m.is(fabric.OpCreate), m.is(fabric.OpAdmit), m.has(fabric.RoleHolder) && !anew, true}, true)
		}
		slices.SortStableFunc(group, func(a, b move) int { return cmp.Compare(rank(a), rank(b)) })
		for index := range group {
			group[index].patient = true
		}
		clear(waits[first+1 : end])
	}
	return d.regrouped().withWaits(waits)
}

// calmer returns the draft with each of its races in turn run in either order, clear of any deadline.
func (d draft) calmer() (all []draft) {
	for index := range d.moves {
		if d.races(index) {
			calm := d.keeping(func(int) bool { return true })
			calm.moves[index].patient, calm.moves[index].spread = true, 0
			swapped := draft{d.setting, slices.Clone(calm.moves)}
			first, second := &swapped.moves[index-1], &swapped.moves[index]
			*first, *second = *second, *first
			first.at, second.patient, second.spread = second.at, true, 0
			for _, inTurn := range []draft{calm.regrouped(), swapped.regrouped()} {
				if inTurn.playable() {
					all = append(all, inTurn.roomy()...)
				}
			}
		}
	}
	return all
}

// raceWidths are the spreads that a race is tried with, since its window is not known.
var raceWidths = []time.Duration{400 * time.Microsecond, 2 * time.Millisecond, 20 * time.Millisecond}

// swept returns the draft with its last race spread over each width. A call of a loaded run
// may have taken effect long after it was sent, so a race that a deadline fell in is aimed at that.
func (d draft) swept() (all []draft) {
	last := len(d.moves) - 1
	for last > 0 && !d.races(last) {
		last--
	}
	first := d.moves[last].group
	if last == 0 || slices.ContainsFunc(d.moves[first:last+1], move.lingers) {
		return nil
	}
	waits := d.waits()
	clear(waits[first+1 : last+1])
	aimed := d.spansDeadline(first, last)
	if aimed {
		// The holder has to be in time, and its rivals not to be early.
		d.moves = slices.Clone(d.moves)
		race := d.moves[first : last+1]
		holder := max(slices.IndexFunc(race, func(m move) bool { return m.has(fabric.RoleHolder) }), 0)
		race[0], race[holder] = race[holder], race[0]
	}
	for _, width := range raceWidths {
		if aimed {
			waits[first] = d.lease - width*3/4
		}
		spread := d.withWaits(waits)
		if aimed {
			spread.moves[first].spread = width
		}
		for index := first + 1; index <= last; index++ {
			spread.moves[index].spread = width * 3 / 4
		}
		all = append(all, spread)
	}
	return all
}

// spansDeadline reports whether a lease ended while the moves of a race were under way, or nearly.
func (d draft) spansDeadline(first, last int) bool {
	anchor, near := d.anchor(first), d.lease/20
	if anchor < 0 || d.moves[anchor].madeUp {
		return false
	}
	began, race := d.moves[anchor].saw[0], d.moves[first:last+1]
	return slices.ContainsFunc(race, func(m move) bool { return m.saw[0].Start < began.End+d.lease+near }) &&
		slices.ContainsFunc(race, func(m move) bool { return m.saw[0].End > began.Start+d.lease-near })
}
