package distil

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// script writes the draft as steps.
func (d draft) script() (steps scenario.Script) {
	var tasks []history.TaskID
	var groups, uniques []string
	cast, raced := d.cast(), false
	for index, wait := range d.waits() {
		m := d.moves[index]
		step := scenario.Step{Fault: m.fault, Race: d.races(index)}
		if index > 0 {
			step.After, step.Spread = d.inLeases(wait, m.spread > 0 || step.Race), scenario.Duration(m.spread)
		}
		if anchor := d.anchor(index); wait > 0 && anchor != index-1 {
			step.Since = anchor + 1
		}
		if r := m.saw[0]; r.Event == history.Disconnect {
			step.Agent, step.Call = cast[index], scenario.Disconnect
		} else if m.fault == "" {
			step.Agent, step.Call = cast[index], r.Op.String()
			if r.Op.Takes(fabric.ArgTask) {
				step.Task = label("t", &tasks, m.task)
			}
			asked := r.Asked()
			step.Delay, step.Priority, step.Wait = d.inLeases(asked.Delay, false), asked.Priority, d.inLeases(asked.Wait, false)
			step.Group, step.Unique = label("g", &groups, asked.Group), label("u", &uniques, asked.Unique)
			if asked.Max > 1 {
				step.Max = min(asked.Max, fabric.MaxBatch)
			}
			// A correct target may let the other side win a race.
			step.Optional = (!m.accepted() || raced) && (index < len(d.moves)-1 || raced && m.has(fabric.RoleHolder) || r.Outcome == fabric.Unknown && !m.madeUp)
		}
		raced = raced || step.Race && m.fault == "" && d.moves[index-1].fault == ""
		steps = append(steps, step)
	}
	return steps
}

// label numbers the values in the order that they are met.
func label[T comparable](prefix string, met *[]T, value T) string {
	if value == *new(T) {
		return ""
	}
	if !slices.Contains(*met, value) {
		*met = append(*met, value)
	}
	return prefix + strconv.Itoa(slices.Index(*met, value)+1)
}

// inLeases lets a script follow the lease that a target grants. It rounds for
// the reader, but less where the time is exact or near a deadline.
func (d draft) inLeases(length time.Duration, exact bool) scenario.Span {
	leases, parts := float64(length)/float64(d.lease), 100.0
	if leases < shortestWait {
		return scenario.Span{Fixed: length.Round(10 * time.Microsecond)}
	}
	if exact || math.Abs(leases-1) < shortestWait {
		parts = math.Pow(10, math.Ceil(math.Log10(float64(d.lease/(100*time.Microsecond)))))
	}
	return scenario.Span{Leases: math.Round(leases*parts) / parts}
}

// cast gives each move an agent, and uses as few as it can. A holder keeps its name for as
// long as it has calls to make, and a claim is not made under the name of the holder before it.
func (d draft) cast() []string {
	names := make([]string, len(d.moves))
	holders := map[history.AgentID]string{}
	lastHolder := map[history.TaskID]string{}
	personal := func(m move) bool {
		return m.has(fabric.RoleGrant) || m.has(fabric.RoleHolder) || m.saw[0].Event == history.Disconnect
	}
	for index, m := range d.moves {
		if m.fault != "" {
			continue
		}
		taken := map[string]bool{}
		for other, rival := range d.moves {
			follows := m.is(fabric.OpAdmit) && rival.is(fabric.OpCreate) && rival.task == m.task
			if rival.group == m.group && !follows {
				taken[names[other]] = true
			}
			if personal(rival) && (rival.group == m.group || personal(m) && other > index) {
				taken[holders[rival.agent]] = true
			}
		}
		for task, holder := range lastHolder {
			taken[holder] = taken[holder] || personal(m) && (task == m.task || m.task == 0 || task == 0)
		}
		for letter := 'A'; names[index] == ""; letter++ {
			if name := holders[m.agent]; personal(m) && name != "" {
				names[index] = name
			} else if !taken[string(letter)] {
				names[index] = string(letter)
			}
		}
		if personal(m) {
			holders[m.agent] = names[index]
		}
		if m.has(fabric.RoleGrant) && m.accepted() {
			lastHolder[m.task] = names[index]
		}
	}
	return names
}
