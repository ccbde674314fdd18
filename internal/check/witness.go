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
	calls, fixed []history.Record
	// lost is the time until which calls left out may have changed the task.
	lost time.Duration
}

// witness makes the evidence for a finding that culprit has brought to light.
func (c *Checker) witness(t *task, culprit *history.Record, f finding, a account) Witness {
	e := c.exhibit(t, culprit, a)
	if !c.shows(e, f) {
		// The gap for calls that the trail lost hides the finding, which was
		// made in their full view.
		e.lost = never
	}
	e = c.withoutObservations(c.withoutPrefix(e, f), f)
	w := Witness{
		Task: t.name(), TargetTask: t.TargetTask, Sentence: a.sentence,
		From: a.from.Seconds(), To: a.to.Seconds(), Header: e.header, Records: c.records(e),
	}
	if f.Kind < invariantCount {
		w.Invariant = kindNames[f.Kind]
	} else {
		w.Hazard = kindNames[f.Kind]
	}
	for i := range w.Records {
		w.Calls = append(w.Calls, c.witnessCall(&w.Records[i]))
	}
	return w
}

func (c *Checker) exhibit(t *task, culprit *history.Record, a account) exhibit {
	e := exhibit{header: c.Header, fixed: append(slices.Clone(a.polls), own(culprit)), lost: t.Trail.Lost}
	e.header.Complete = e.header.Complete && t.Trail.Whole
	if len(a.polls) > 0 {
		e.header.Guarantees.OfferWithin = c.offerLimit()
	}
	if t.Trail.Recalled != absent {
		e.calls = append(e.calls, recalled(t))
	}
	seen := false
	for i := range t.Trail.Entries {
		if r := &t.Trail.Entries[i].Record; !seen && sameRecord(r, culprit) {
			seen = true
		} else {
			e.calls = append(e.calls, *r)
		}
	}
	sortByStart(e.calls)
	return e
}

func sameRecord(a, b *history.Record) bool {
	plainA, plainB := *a, *b
	plainA.Names, plainB.Names = nil, nil
	return plainA == plainB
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
			if r := &e.calls[i]; i >= cut && (r.Op != fabric.OpCreate || r.Event != history.NoEvent) {
				shorter.calls = append(shorter.calls, *r)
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
		if !changes(&e.calls[i]) {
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
	return slices.Contains(trial.Findings.Violations, f) || slices.Contains(trial.Findings.Hazards, f)
}

// records returns an exhibit as a history, with all that may excuse its calls.
func (c *Checker) records(e exhibit) []history.Record {
	records := slices.Concat(e.calls, e.fixed)
	sortByStart(records)
	from, until := records[0].Start, c.Now
	for i := range records {
		if records[i].Event == history.NoEvent {
			until = max(until, records[i].End)
		}
	}
	around := c.surroundings(records)
	if e.lost >= from {
		around = append(around, history.Record{Event: history.Gap, Start: from, End: e.lost})
	}
	if until > c.Now {
		// Calls that are yet to come may explain those still in flight.
		around = append(around, history.Record{Event: history.Gap, Start: c.Now + 1, End: until})
	}
	records = append(around, records...)
	sortByStart(records)
	return records
}

func sortByStart(records []history.Record) {
	slices.SortStableFunc(records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
}

func (c *Checker) witnessCall(r *history.Record) WitnessCall {
	shown := WitnessCall{
		Agent: r.AgentName(), Op: r.Event.String(), Start: r.Start.Seconds(), End: r.End.Seconds(),
		Lease: r.Lease.Seconds(), Token: r.TokenText(), Status: r.Status.String(), Replica: r.Replica,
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
