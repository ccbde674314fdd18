package check

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

// recalledAgent makes the read that stands in a witness for a finishing call
// that is no longer in memory.
const (
	recalledAgent = history.AgentID(math.MaxUint64)
	recalledName  = "(recalled)"
)

func entryOf(k *model.Call) witness.Entry { return witness.Entry{Record: k.Record, Number: k.Number} }

// prove makes the witness of a finding.
func (c *Checker) prove(f finding, t *task, culprit *model.Call, a account) Witness {
	w := Witness{Task: t.name(), TargetTask: t.targetID, Sentence: a.sentence, From: inSeconds(a.from), To: inSeconds(a.to)}
	w.Header, w.Records = c.notes.Shrink(c.candidate(t, culprit, a), f.shownBy)
	if f.kind < invariantCount {
		w.Invariant = f.kind.String()
	} else {
		w.Hazard = f.kind.String()
	}
	for i := range w.Records {
		// The gap for calls yet to come is for the checker: nothing was lost in it.
		// The calls on other tasks are too many to read, and are left to the file.
		if r := &w.Records[i]; (r.Event != history.Gap || r.Start <= c.model.Now) && (r.Task == 0 || r.Task == t.id) {
			w.Calls = append(w.Calls, c.witnessCall(r))
		}
	}
	return w
}

// shownBy reports whether a history, checked alone, has the finding.
func (f finding) shownBy(header history.Header, records []history.Record) bool {
	replay := New(header)
	replay.replaying = true
	for i := range records {
		replay.Add(&records[i])
	}
	replay.Finish()
	return slices.ContainsFunc(slices.Concat(replay.findings.violations, replay.findings.hazards), func(found finding) bool {
		return found.kind == f.kind && found.at == f.at
	})
}

// candidate gathers all that is remembered of the tasks in a finding.
func (c *Checker) candidate(t *task, culprit *model.Call, a account) witness.Candidate {
	all := witness.Candidate{
		Header: c.header, Fixed: append(slices.Clone(a.polls), entryOf(culprit)),
		LostUntil: t.log.LostUntil, CountsClaims: len(a.others) > 0,
	}
	all.Header.Complete = all.Header.Complete && t.log.Whole
	if len(a.polls) > 0 {
		all.Header.Guarantees.OfferWithin = c.offerLimit()
	}
	if t.log.Recalled != 0 {
		at := model.Minus(t.First, time.Microsecond)
		all.Calls = append(all.Calls, witness.Entry{Record: history.Record{
			Start: at, End: at, Agent: recalledAgent, Task: t.id, Op: fabric.OpGet, Outcome: fabric.OK, Status: t.log.Recalled,
			Names: &history.Names{Agent: recalledName, Task: t.name()},
		}})
	}
	for _, entry := range t.log.Entries {
		if entry.Number != culprit.Number {
			all.Calls = append(all.Calls, entry)
		}
	}
	for _, other := range a.others {
		all.Header.Complete, all.LostUntil = all.Header.Complete && other.log.Whole, max(all.LostUntil, other.log.LostUntil)
		all.Fixed = append(all.Fixed, other.log.Entries...)
		if e := other.excuse; e != nil && !slices.ContainsFunc(other.log.Entries, func(entry witness.Entry) bool { return entry.Number == e.call.Number }) {
			all.Fixed = append(all.Fixed, e.call)
		}
	}
	return all
}

func (c *Checker) witnessCall(r *history.Record) WitnessCall {
	shown := WitnessCall{
		Agent: r.AgentName(), Op: r.Event.String(), Start: inSeconds(r.Start), End: inSeconds(r.End),
		Lease: inSeconds(r.Lease), Token: r.TokenText(), Status: r.Status.String(), Replica: r.Replica, Answer: r.Answer,
	}
	if r.Event == history.NoEvent {
		shown.Op, shown.Outcome = r.Op.String(), r.Outcome.String()
	}
	if !c.header.Origin.IsZero() {
		shown.SentAt = c.header.Origin.Add(r.Start).UTC()
	}
	if r.Request != 0 {
		shown.Request = r.AgentName() + "-" + strconv.FormatUint(uint64(r.Request), 10)
	}
	return shown
}
