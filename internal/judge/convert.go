package judge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/gate"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

func storeTerms(t Terms) storedTerms {
	l := t.Load
	load := storedLoad{Work: l.Work, Heartbeat: l.Heartbeat, Poll: l.Poll, Timeout: l.Timeout, Payload: l.Payload, Mix: storedMix(l.Mix), Races: storedRaces(l.Races)}
	for _, p := range l.Phases {
		load.Phases = append(load.Phases, storedPhase{p.Name, p.Duration, p.Agents, p.ScheduledRate(), p.Floods(), p.Ramp})
	}
	return storedTerms{t.Header, t.Profile, load, t.Cohorts, t.Workers}
}

func (s storedTerms) terms() Terms {
	l := s.Load
	load := agents.Load{Work: l.Work, Heartbeat: l.Heartbeat, Poll: l.Poll, Timeout: l.Timeout, Payload: l.Payload, Mix: agents.Mix(l.Mix), Races: agents.Races(l.Races)}
	for _, p := range l.Phases {
		phase := agents.Phase{Name: p.Name, Duration: p.Duration, Agents: p.Agents, Rate: agents.Rate(p.Rate), Ramp: p.Ramp}
		if p.Flood {
			phase.Rate = agents.MaxRate
		}
		load.Phases = append(load.Phases, phase)
	}
	return Terms{s.Header, s.Profile, load, s.Cohorts, s.Workers}
}

func (r *roster) stored() storedRoster {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	s := storedRoster{Joined: maps.Clone(r.joined), Started: r.started, LoadStart: r.loadStart, Reached: r.reached, Stopping: r.stopping}
	for source, m := range r.members {
		s.Members = append(s.Members, storedMember{source.Cohort, source.Incarnation, m.worker, m.next, m.watermark, m.gapEnd})
	}
	slices.SortFunc(s.Members, func(a, b storedMember) int { return cmp.Or(a.Cohort-b.Cohort, a.Incarnation-b.Incarnation) })
	return s
}

func (s storedRoster) roster(terms Terms, now func() time.Duration) *roster {
	r := &roster{
		now: now, cohorts: terms.Cohorts, duration: terms.Load.Duration(), timeout: terms.Load.Timeout, lifetime: terms.Header.Guarantees.Lifetime(),
		members: map[history.Source]*member{}, joined: map[int]int{},
		started: s.Started, loadStart: s.LoadStart, reached: s.Reached, stopping: s.Stopping,
	}
	maps.Copy(r.joined, s.Joined)
	for _, m := range s.Members {
		r.members[history.Source{Cohort: m.Cohort, Incarnation: m.Incarnation}] = &member{worker: m.Worker, next: m.Next, watermark: m.Watermark, gapEnd: m.GapEnd}
	}
	return r
}

func (m *merger) stored() storedMerger {
	s := storedMerger{Waiting: history.AppendRecords(nil, m.queue.Waiting), Released: m.released, GapEnd: m.gapEnd, Unresolved: m.unresolved, Superseded: m.superseded}
	if m.open != nil {
		s.OpenEvent, s.OpenFrom = m.open.event.String(), m.open.from
	}
	for _, skew := range m.skews {
		s.Skews = append(s.Skews, storedSkew{skew.by, skew.from})
	}
	return s
}

func (s storedMerger) merger() (m *merger, err error) {
	m = &merger{released: s.Released, gapEnd: s.GapEnd, unresolved: s.Unresolved, superseded: s.Superseded}
	for _, event := range []history.Event{history.Fault, history.Restart, history.Settle} {
		if event.String() == s.OpenEvent {
			m.open = &openEvent{event: event, from: s.OpenFrom}
		}
	}
	for _, skew := range s.Skews {
		m.skews = append(m.skews, &openEvent{history.Clock, skew.From, skew.By})
	}
	if m.open == nil && s.OpenEvent != "" {
		return nil, fmt.Errorf("it has an unknown event, %q", s.OpenEvent)
	}
	if len(s.Waiting) > 0 {
		m.queue.Waiting, err = history.DecodeRecords(s.Waiting, nil)
	}
	return m, err
}

func (m *meter) stored() (storedMeter, error) {
	place := m.log.Place()
	s := storedMeter{
		Open: map[int]storedSecond{}, Next: m.next, Total: m.total.Stored(), CPUSeconds: m.cpuSeconds,
		Errors: m.errors, WireFaults: m.wireFaults, LastError: m.lastError, ClockError: m.clockError, Loaded: m.loaded, Ended: m.ended,
		Log: storedLog{place.Offset, place.Pending.Stored(), place.From, place.To},
	}
	for index, second := range m.open {
		s.Open[index] = storedSecond{second.Stored(), second.GeneratorCPU}
	}
	var gateErr, timelineErr error
	s.Gate, gateErr = m.gate.MarshalBinary()
	s.Timeline, timelineErr = m.timeline.MarshalBinary()
	return s, errors.Join(gateErr, timelineErr)
}

// mostLogBytes bounds latency.hlog.
const mostLogBytes = 8 << 20

// meter also opens the latency log, and cuts off what was written to it since.
func (s storedMeter) meter(config Config, terms Terms) (m *meter, err error) {
	m = &meter{
		load: terms.Load, timeline: timeline.New(), open: map[int]*latency.Second{}, next: s.Next, total: s.Total.Tally(), cpuSeconds: s.CPUSeconds,
		errors: s.Errors, wireFaults: s.WireFaults, lastError: s.LastError, clockError: s.ClockError, loaded: s.Loaded, ended: s.Ended,
	}
	for index, second := range s.Open {
		m.open[index] = &latency.Second{Tally: second.Tally.Tally(), GeneratorCPU: second.GeneratorCPU}
	}
	if m.gate, err = gate.New(config.Scenario.Thresholds, terms.Profile.Lease); err != nil {
		return nil, err
	}
	// A new run has stored neither.
	if s.Gate != nil || s.Timeline != nil {
		if err := errors.Join(m.gate.UnmarshalBinary(s.Gate), m.timeline.UnmarshalBinary(s.Timeline)); err != nil {
			return nil, err
		}
	}
	place := timeline.Place{Offset: s.Log.Offset, Pending: s.Log.Pending.Tally(), From: s.Log.From, To: s.Log.To}
	m.log, err = timeline.OpenLog(filepath.Join(config.Dir, "latency.hlog"), terms.Header.Origin, mostLogBytes, place)
	return m, err
}

func (n *incidents) stored() storedIncidents {
	s := storedIncidents{Totals: n.totals}
	for _, incident := range n.listed {
		s.Listed = append(s.Listed, storedIncident(incident))
	}
	for _, f := range n.latest() {
		if injection := (storedInjection{storedFault(f.planned), f.incident, f.healing, f.healed, f.working}); f.planned.Lane == 0 {
			s.Fault = &injection
		} else {
			s.Overlapping = append(s.Overlapping, injection)
		}
	}
	return s
}

func (s storedIncidents) incidents(notify func(kind, detail string)) *incidents {
	n := &incidents{notify: notify, totals: map[string]uint64{}, faults: map[int]*injectedFault{}}
	maps.Copy(n.totals, s.Totals)
	for _, incident := range s.Listed {
		n.listed = append(n.listed, result.Incident(incident))
	}
	latest := s.Overlapping
	if s.Fault != nil {
		latest = append(latest, *s.Fault)
	}
	for _, f := range latest {
		n.faults[f.Fault.Lane] = &injectedFault{faults.Planned(f.Fault), f.Incident, f.Healing, f.Healed, f.Working}
	}
	return n
}
