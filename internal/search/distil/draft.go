package distil

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/run/replay"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// draft is a script in the making, with the answers that its calls once got. It is never changed in place.
type draft struct {
	*setting
	moves []move
}

type setting struct {
	header history.Header
	lease  time.Duration
	// breaks is what the witness showed.
	breaks string
}

// move becomes a step.
type move struct {
	agent history.AgentID
	task  history.TaskID
	// saw is the record, or those of a batch. A move that was made up has one with no outcome.
	saw    []history.Record
	madeUp bool
	fault  faults.Kind
	// at is when it is due, if calls took no time. The moves of one group race, and group is the index of their first.
	at, spread time.Duration
	group      int
	// patient says that it waits for the moves before it, though it once raced them.
	patient bool
}

// is reports whether the move is a call of that kind.
func (m move) is(op fabric.Op) bool { return m.saw[0].Event == history.NoEvent && m.saw[0].Op == op }

func (m move) has(role fabric.Role) bool {
	return m.saw[0].Event == history.NoEvent && m.saw[0].Op.Role() == role
}

func (m move) accepted() bool { return m.madeUp || m.saw[0].Outcome == fabric.OK }

func (m move) touches(task history.TaskID) bool {
	return slices.ContainsFunc(m.saw, func(r history.Record) bool { return r.Task == task })
}

// lingers reports whether the move lasts long enough for others to be meant to overlap it.
func (m move) lingers() bool { return m.fault != "" || m.saw[0].Asked().Wait > 0 }

// startsTimer reports whether a lease, a backoff or a delay counts from the move.
func (m move) startsTimer() bool {
	return m.fault != "" || m.accepted() && (m.has(fabric.RoleGrant) || m.is(fabric.OpHeartbeat) || m.is(fabric.OpFail) || m.saw[0].Asked().Delay > 0)
}

// overlaps reports whether a later move began before this one had ended. One agent's
// calls only seem to, since their times are widened.
func (m move) overlaps(later move) bool {
	return !m.madeUp && !later.madeUp && (m.agent != later.agent || m.agent == 0) && later.saw[0].Start < m.saw[0].End
}

// regrouped puts each move in the group before it if it overlaps one of that group's moves.
func (d draft) regrouped() draft {
	d.moves = slices.Clone(d.moves)
	first := 0
	for index := range d.moves {
		m := &d.moves[index]
		second := m.fault != "" && slices.ContainsFunc(d.moves[first:index], func(earlier move) bool { return earlier.fault != "" })
		if m.patient || second || !slices.ContainsFunc(d.moves[first:index], func(earlier move) bool { return earlier.overlaps(*m) }) {
			first = index
		}
		m.group = first
	}
	return d
}

func (d draft) races(index int) bool {
	return index > 0 && d.moves[index].group == d.moves[index-1].group
}

// anchor returns the move that another's time counts from, or -1 if its time can hardly matter.
func (d draft) anchor(index int) int {
	if d.races(index) {
		return index - 1
	}
	found := -1
	for before, m := range d.moves[:index] {
		// A timer of the move's own task comes before any other, but for a fault.
		own := m.fault != "" || m.touches(d.moves[index].task)
		if m.startsTimer() && (own || found < 0 || !d.moves[found].touches(d.moves[index].task)) {
			found = before
		}
	}
	return found
}

// waits returns how long after its anchor each move is due, or zero if it follows the one before at once.
func (d draft) waits() []time.Duration {
	waits := make([]time.Duration, len(d.moves))
	for index, m := range d.moves {
		if anchor := d.anchor(index); anchor >= 0 && m.at > d.moves[index-1].at {
			waits[index] = m.at - d.moves[anchor].at
		}
	}
	return waits
}

func (d draft) withWaits(waits []time.Duration) draft {
	d.moves = slices.Clone(d.moves)
	var at time.Duration
	for index := range d.moves {
		if anchor := d.anchor(index); waits[index] > 0 && anchor >= 0 {
			at = max(at, d.moves[anchor].at+waits[index])
		}
		d.moves[index].at = at
	}
	return d
}

// keeping returns the chosen moves, at the times that they had.
func (d draft) keeping(chosen func(index int) bool) draft {
	kept := draft{setting: d.setting}
	for index, m := range d.moves {
		if chosen(index) {
			kept.moves = append(kept.moves, m)
		}
	}
	return kept.regrouped()
}

func (d draft) records() (all []history.Record) {
	for _, m := range d.moves {
		if !m.madeUp {
			all = append(all, m.saw...)
		}
	}
	return all
}

// playable reports whether each move has the task, and the lease, that it needs.
func (d draft) playable() bool {
	for index, m := range d.moves {
		created := func(earlier move) bool {
			return earlier.is(fabric.OpCreate) && earlier.task == m.task && earlier.accepted()
		}
		granted := func(earlier move) bool {
			return earlier.has(fabric.RoleGrant) && earlier.accepted() && earlier.agent == m.agent && earlier.touches(m.task)
		}
		named := m.task != 0 && !m.is(fabric.OpCreate) && !m.is(fabric.OpClaimNext)
		if named && !slices.ContainsFunc(d.moves[:index], created) || m.has(fabric.RoleHolder) && !slices.ContainsFunc(d.moves[:index], granted) {
			return false
		}
	}
	return len(d.moves) > 0
}

// shows reports whether the recorded answers are lawful up to the last moves, and then
// break what the witness did. Only the target can say whether it gives them again.
func (d draft) shows() bool {
	if !d.playable() {
		return false
	}
	last := d.moves[len(d.moves)-1].group
	if broke, _ := replay.Judge(d.header, d.records(), d.breaks); broke != d.breaks {
		return false
	}
	broke, _ := replay.Judge(d.header, d.keeping(func(index int) bool { return d.moves[index].group < last }).records(), d.breaks)
	return broke == ""
}
