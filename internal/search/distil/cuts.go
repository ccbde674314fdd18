package distil

import (
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// boldness says what a cut may drop. The checker does not know what a bug needs: a
// violation that followed a restart is one without it too.
type boldness int

const (
	// keepChanges drops only refusals, reads and renewals.
	keepChanges boldness = iota
	keepFaults
	keepNothing
)

// cuts returns each draft that has one part fewer, larger parts first.
func (d draft) cuts(bold boldness) (all []draft) {
	careful := bold == keepChanges
	for index, m := range d.moves {
		if m.is(fabric.OpCreate) && !careful {
			all = append(all, d.withoutTask(m.task))
		}
		if m.has(fabric.RoleGrant) && m.accepted() && !careful {
			all = append(all, d.withoutLease(index))
		}
	}
	for index, m := range d.moves {
		if d.admits(index) || m.fault != "" && bold != keepNothing || careful && m.accepted() && !m.has(fabric.RoleRead) && !m.is(fabric.OpHeartbeat) {
			continue
		}
		all = append(all, d.keeping(func(other int) bool { return other != index }))
		if asked := m.saw[0].Asked(); asked.Features() != 0 && len(m.saw) == 1 {
			all = append(all, d.changing(index, func(r *history.Record) { r.Options = nil }))
		}
	}
	return all
}

// admits reports whether a move is the first to admit its task. Without it the task is never offered,
// so any later sight of it in use would seem a violation, which the target has no cause to repeat.
func (d draft) admits(index int) bool {
	return index == slices.IndexFunc(d.moves, func(m move) bool { return m.is(fabric.OpAdmit) && m.accepted() && m.task == d.moves[index].task })
}

// unadmitted is a cut that only the target can judge.
func (d draft) unadmitted() draft {
	return d.keeping(func(index int) bool { return !d.admits(index) })
}

// smallest makes cuts for as long as the recorded answers allow.
func (d draft) smallest(bold boldness) draft {
	for {
		cuts := d.cuts(bold)
		index := slices.IndexFunc(cuts, draft.shows)
		if index < 0 {
			return d
		}
		d = cuts[index]
	}
}

// withoutLease drops a grant, and the calls made under it.
func (d draft) withoutLease(granted int) draft {
	grant, end := d.moves[granted], len(d.moves)
	for index := end - 1; index > granted; index-- {
		if m := d.moves[index]; m.agent == grant.agent && m.has(fabric.RoleGrant) && m.accepted() && m.touches(grant.task) {
			end = index
		}
	}
	return d.keeping(func(index int) bool {
		m := d.moves[index]
		under := m.agent == grant.agent && (m.has(fabric.RoleHolder) && grant.touches(m.task) || m.saw[0].Event == history.Disconnect)
		return index != granted && (index < granted || index >= end || !under)
	})
}

// withoutTask drops every call on a task. A batch that had it asks for one task fewer.
func (d draft) withoutTask(task history.TaskID) draft {
	for index, m := range d.moves {
		if len(m.saw) > 1 && m.touches(task) {
			fewer := m.saw[0].Asked()
			fewer.Max = max(fewer.Max-1, 1)
			d = d.changing(index, func(r *history.Record) { r.Options = &fewer })
			if rest := slices.DeleteFunc(slices.Clone(d.moves[index].saw), func(r history.Record) bool { return r.Task == task }); len(rest) > 0 {
				d.moves[index].saw, d.moves[index].task = rest, rest[0].Task
			}
		}
	}
	return d.keeping(func(index int) bool { return !d.moves[index].touches(task) })
}

func (d draft) changing(index int, change func(*history.Record)) draft {
	d.moves = slices.Clone(d.moves)
	m := &d.moves[index]
	m.saw = slices.Clone(m.saw)
	for i := range m.saw {
		change(&m.saw[i])
	}
	m.task = m.saw[0].Task
	return d
}

// byID names the task in each claim. Tries of such a script cannot disturb each other, and so run many at once.
func (d draft) byID() (_ draft, possible bool) {
	var latest history.TaskID
	for index, m := range d.moves {
		if m.task != 0 {
			latest = m.task
		}
		if !m.is(fabric.OpClaimNext) {
			continue
		}
		if len(m.saw) > 1 || m.madeUp || latest == 0 {
			return d, false
		}
		d = d.changing(index, func(r *history.Record) {
			if r.Op, r.Task, r.Options = fabric.OpClaim, latest, nil; r.Outcome == fabric.Empty {
				r.Outcome = fabric.Refused
			}
		})
	}
	if !d.header.Has(fabric.OpClaim) && slices.ContainsFunc(d.moves, func(m move) bool { return m.is(fabric.OpClaim) }) {
		return d, false
	}
	// A refusal may prove at once what took several empty answers.
	return d.toFirstViolation()
}

// toFirstViolation drops the moves after the first that break what the witness did.
func (d draft) toFirstViolation() (_ draft, shows bool) {
	for _, end := range d.moves {
		if shorter := d.keeping(func(index int) bool { return d.moves[index].group <= end.group }); shorter.shows() {
			return shorter, true
		}
	}
	return d, false
}

// The task and the agent that a draft is given beyond its own. A run has neither.
const (
	spareTask  = history.TaskID(1)
	spareAgent = history.AgentID(1)
)

// withSpares returns the draft with a second task in the queue, at each of three times. A
// witness has only the calls on its own task, while a claim may go wrong only if it has a choice.
func (d draft) withSpares() []draft {
	madeUp := func(op fabric.Op, task history.TaskID) move {
		return move{agent: spareAgent, task: task, madeUp: true, saw: []history.Record{{Op: op, Task: task}}}
	}
	published := []move{madeUp(fabric.OpCreate, spareTask)}
	if d.header.Guarantees.Admission {
		published = append(published, madeUp(fabric.OpAdmit, spareTask))
	}
	free := slices.IndexFunc(d.moves, func(m move) bool { return !m.is(fabric.OpCreate) && !m.is(fabric.OpAdmit) })
	if free < 0 {
		return nil
	}
	polled := d
	if !d.moves[free].is(fabric.OpClaimNext) || !d.moves[free].accepted() {
		// Some claim that the witness does not show may have taken the task.
		polled = d.inserting(free, madeUp(fabric.OpClaimNext, 0))
	}
	return []draft{d.inserting(len(d.moves)-1, published...), polled.inserting(free, published...), polled.inserting(0, published...)}
}

// inserting puts moves before the group that has the index, each to follow the one before at once.
func (d draft) inserting(index int, added ...move) draft {
	index = d.moves[index].group
	at := d.moves[max(index-1, 0)].at
	d.moves = slices.Insert(slices.Clone(d.moves), index, added...)
	for place := range added {
		d.moves[index+place].at = at
	}
	return d.regrouped()
}
