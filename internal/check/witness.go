package check

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// recalledAgent makes the read that stands in a witness for a finishing call
// that is no longer in memory.
const (
	recalledAgent = history.AgentID(math.MaxUint64)
	recalledName  = "(recalled)"
)

// exhibit is a candidate witness. It is only ever made smaller in ways that
// leave a correct fabric more freedom: by dropping a refusal or a read, or by
// putting an unknown start or a gap in the place of earlier calls. So if it
// still fails, it fails for the real reason.
type exhibit struct {
	header history.Header
	// calls are the task's own, by start; fixed are never dropped.
	calls, fixed []trailEntry
	// lost is the time until which calls left out may have changed the task.
	lost time.Duration
	// crowded says that it holds other tasks' calls too, so every lost claim counts.
	crowded bool
}

// witness makes the evidence for a finding that culprit has brought to light.
func (c *Checker) witness(t *task, culprit trailEntry, f finding, a account) Witness {
	e := c.exhibit(t, culprit, a)
	if !c.shows(e, f) {
		// The gap for calls that the trail lost hides the finding, which was
		// made in their full view.
		e.lost = never
	}
	e = c.withoutObservations(c.withoutPrefix(e, f), f)
	w := Witness{
		Task: t.name(), TargetTask: t.TargetTask, Sentence: a.sentence,
		From: inSeconds(a.from), To: inSeconds(a.to), Header: e.header, Records: c.records(e),
	}
	if f.Kind < invariantCount {
		w.Invariant = kindNames[f.Kind]
	} else {
		w.Hazard = kindNames[f.Kind]
	}
	for i := range w.Records {
		// The gap for calls yet to come is for the checker: nothing was lost in it.
		// The calls on other tasks are too many to read, and are left to the file.
		if r := &w.Records[i]; (r.Event != history.Gap || r.Start <= c.Now) && (r.Task == 0 || r.Task == t.ID) {
			w.Calls = append(w.Calls, c.witnessCall(r))
		}
	}
	return w
}

func (c *Checker) exhibit(t *task, culprit trailEntry, a account) exhibit {
	culprit.Record = own(&culprit.Record)
	e := exhibit{header: c.Header, fixed: append(slices.Clone(a.polls), culprit), lost: t.Trail.Lost}
	e.header.Complete = e.header.Complete && t.Trail.Whole
	if len(a.polls) > 0 {
		e.header.Guarantees.OfferWithin = c.offerLimit()
	}
	if t.Trail.Recalled != absent {
		e.calls = append(e.calls, trailEntry{Record: recalled(t)})
	}
	for _, entry := range t.Trail.Entries {
		if entry.Number != culprit.Number {
			e.calls = append(e.calls, entry)
		}
	}
	inOrder(e.calls)
	for _, other := range a.others {
		e.include(other)
	}
	return e
}

// include adds all that is remembered of another task.
func (e *exhibit) include(t *task) {
	e.crowded, e.lost = true, max(e.lost, t.Trail.Lost)
	e.header.Complete = e.header.Complete && t.Trail.Whole
	e.fixed = append(e.fixed, t.Trail.Entries...)
	if t.Excuse != nil && !slices.ContainsFunc(t.Trail.Entries, func(entry trailEntry) bool { return entry.Number == t.Excuse.Call.Number }) {
		e.fixed = append(e.fixed, t.Excuse.Call)
	}
}

// inOrder restores the order of arrival, which settles ties as it did then.
func inOrder(entries []trailEntry) {
	slices.SortFunc(entries, func(a, b trailEntry) int {
		return cmp.Or(cmp.Compare(a.Record.Start, b.Record.Start), cmp.Compare(a.Number, b.Number))
	})
}

func recalled(t *task) history.Record {
	status, at := fabric.StatusCompleted, minus(t.First, time.Microsecond)
	if t.Trail.Recalled == invalidated {
		status = fabric.StatusInvalidated
	}
	return history.Record{
		Start: at, End: at, Agent: recalledAgent, Task: t.ID, Op: fabric.OpGet, Outcome: fabric.OK, Status: status,
		Names: &history.Names{Agent: recalledName, Task: t.name()},
	}
}

// withoutPrefix drops as many of the first calls as the finding can spare.
func (c *Checker) withoutPrefix(e exhibit, f finding) exhibit {
	for cut := len(e.calls); cut > 0; cut-- {
		shorter := e
		shorter.header.Complete, shorter.calls = false, nil
		for i := range e.calls {
			// A create that was kept would claim that nothing came before it.
			if r := &e.calls[i].Record; i >= cut && (r.Op != fabric.OpCreate || r.Event != history.NoEvent) {
				shorter.calls = append(shorter.calls, e.calls[i])
			} else if changes(r) {
				shorter.lost = max(shorter.lost, c.reachOf(r))
			}
		}
		if c.shows(shorter, f) {
			return shorter
		}
	}
	return e
}

func (c *Checker) withoutObservations(e exhibit, f finding) exhibit {
	for i := len(e.calls) - 1; i >= 0; i-- {
		if !changes(&e.calls[i].Record) {
			shorter := e
			shorter.calls = slices.Delete(slices.Clone(e.calls), i, i+1)
			if c.shows(shorter, f) {
				e = shorter
			}
		}
	}
	return e
}

// shows reports whether an exhibit, checked alone, has the finding.
func (c *Checker) shows(e exhibit, f finding) bool {
	trial := New(e.header)
	trial.trial = true
	for _, r := range c.records(e) {
		trial.Add(&r)
	}
	trial.Finish()
	return slices.ContainsFunc(slices.Concat(trial.Findings.Violations, trial.Findings.Hazards), func(found finding) bool {
		return found.Kind == f.Kind && found.At == f.At
	})
}

// records returns an exhibit as a history, with all that may excuse its calls.
func (c *Checker) records(e exhibit) []history.Record {
	entries := slices.Concat(e.calls, e.fixed)
	inOrder(entries)
	from, until := entries[0].Record.Start, c.Now
	for i := range entries {
		if r := &entries[i].Record; r.Event == history.NoEvent {
			until = max(until, r.End)
		}
	}
	entries = append(entries, c.surroundings(entries, e.crowded)...)
	if e.lost >= from {
		entries = append(entries, trailEntry{Record: history.Record{Event: history.Gap, Start: from, End: e.lost}})
	}
	if until > c.Now {
		// Calls that are yet to come may explain those still in flight.
		entries = append(entries, trailEntry{Record: history.Record{Event: history.Gap, Start: c.Now + 1, End: until}})
	}
	inOrder(entries)
	records := make([]history.Record, len(entries))
	for i := range entries {
		records[i] = entries[i].Record
	}
	return records
}

func (c *Checker) witnessCall(r *history.Record) WitnessCall {
	shown := WitnessCall{
		Agent: r.AgentName(), Op: r.Event.String(), Start: inSeconds(r.Start), End: inSeconds(r.End),
		Lease: inSeconds(r.Lease), Token: r.TokenText(), Status: r.Status.String(), Replica: r.Replica, Answer: r.Answer,
	}
	if r.Event == history.NoEvent {
		shown.Op, shown.Outcome = r.Op.String(), r.Outcome.String()
	}
	if !c.Header.Origin.IsZero() {
		shown.SentAt = c.Header.Origin.Add(r.Start).UTC()
	}
	if r.Request != 0 {
		shown.Request = r.AgentName() + "-" + strconv.FormatUint(uint64(r.Request), 10)
	}
	return shown
}
