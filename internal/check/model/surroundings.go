package model

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Surroundings are what may affect any task without naming it. Each kind is kept
// as the time until which it lasts, and is applied to a task only when that task is
// next looked at, so that its cost does not grow with the live tasks.
type Surroundings struct {
	GapEnd time.Duration
	// FaultEnd is the end of the last fault or restart, and FaultTotal their total
	// length. A time less the FaultTotal before it is a time outside faults.
	FaultEnd, FaultTotal time.Duration
	// DropsUntil is until when a lease may end early.
	DropsUntil time.Duration
	// Stalls are the latest spans in which a lease may have started afresh, or
	// a sweep have been held up.
	Stalls []Span
	// Skews are the latest spans in which a wall clock was off.
	Skews []Skew
	Lost  LostClaims
	// Disconnected holds the end of each agent's last disconnect.
	Disconnected AgentTimes
	// ChangesUntil is the end of all that can change a task's state, and BlocksUntil
	// of all that can keep any number of tasks from claimers.
	ChangesUntil, BlocksUntil time.Duration
}

// Span is a stretch of time.
type Span struct{ Start, End time.Duration }

const maxStalls = 16

func newSurroundings() Surroundings {
	return Surroundings{
		GapEnd: Never, FaultEnd: Never, DropsUntil: Never, ChangesUntil: Never, BlocksUntil: Never,
		Lost:         LostClaims{Until: Never, Before: Never, Shortest: Forever, Due: newAgentTimes(), Uncounted: Never},
		Disconnected: newAgentTimes(),
	}
}

// NoteGap takes a gap in the record, at its start.
func (m *Model) NoteGap(r *history.Record) {
	m.Around.GapEnd = max(m.Around.GapEnd, r.End)
	m.Around.sum()
}

// NoteDisconnect takes the time in which an agent's connection may have closed.
func (m *Model) NoteDisconnect(r *history.Record) { m.Around.Disconnected.raise(r.Agent, r.End) }

// NoteFault takes a fault or a restart, at its start.
func (m *Model) NoteFault(r *history.Record) {
	a := &m.Around
	if added := r.End - max(m.Now, a.FaultEnd); added > 0 {
		a.FaultEnd, a.FaultTotal = r.End, Plus(a.FaultTotal, added)
		m.delayLostClaims(r.End, added)
	}
	// A fault may break connections, cause an election or pause a sweeper.
	if m.Promised.DisconnectDrops || r.Event == history.Restart && m.Promised.OnRestart == fabric.RestartDrops {
		a.DropsUntil = max(a.DropsUntil, r.End)
	}
	if m.Promised.OnRestart == fabric.RestartRefills || m.Promised.ExpirySlack > 0 {
		a.stall(r.Start, r.End)
	}
	a.sum()
}

func (a *Surroundings) stall(start, end time.Duration) {
	if last := len(a.Stalls) - 1; last >= 0 && start <= a.Stalls[last].End {
		a.Stalls[last].End = max(a.Stalls[last].End, end)
		return
	}
	if len(a.Stalls) == maxStalls {
		a.Stalls[1].Start = a.Stalls[0].Start
		a.Stalls = a.Stalls[1:]
	}
	a.Stalls = append(a.Stalls, Span{start, end})
}

func (a *Surroundings) sum() {
	events := max(a.GapEnd, a.DropsUntil)
	if len(a.Stalls) > 0 {
		events = max(events, a.Stalls[len(a.Stalls)-1].End)
	}
	a.ChangesUntil, a.BlocksUntil = max(events, a.Lost.Until), max(events, a.FaultEnd)
}
