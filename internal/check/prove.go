package check

import (
	"cmp"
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
	w := Witness{Task: t.name(), TargetTask: t.log.Target, Sentence: a.sentence, From: inSeconds(a.from), To: inSeconds(a.to)}
	all := c.candidate(t, culprit, a)
	w.Header, w.Records = c.notes.Shrink(all, f.shownBy)
	if f.kind < invariantCount {
		// The witness has left out calls that a weaker guarantee would have to explain too.
		w.Invariant, w.ExplainedBy = f.kind.String(), c.weakerGuarantee(all.Header, c.notes.Records(all))
	} else {
		w.Hazard = f.kind.String()
	}
	for i := range w.Records {
		// The gap for calls yet to come is for the checker: nothing was lost in it.
		// The calls on a crowd of other tasks are too many to read, and are left to the file.
		r := &w.Records[i]
		if r.Event == history.Gap && r.Start > c.model.Now || slices.ContainsFunc(a.others, func(other *task) bool { return other.id == r.Task }) {
			continue
		}
		shown := c.witnessCall(r)
		if r.Task != t.id {
			shown.Task = r.TaskName()
		}
		w.Calls = append(w.Calls, shown)
	}
	return w
}

// shownBy reports whether a history, checked alone, has the finding.
func (f finding) shownBy(header history.Header, records []history.Record) bool {
	all := replay(header, records)
	return slices.ContainsFunc(slices.Concat(all.violations, all.hazards), func(found finding) bool {
		return found.kind == f.kind && found.at == f.at
	})
}

func replay(header history.Header, records []history.Record) *findings {
	c := New(header)
	c.replaying, c.window.size = true, 0
	for i := range records {
		c.Add(&records[i])
	}
	c.Finish()
	return &c.findings
}

// candidate gathers all that is remembered of the tasks in a finding.
func (c *Checker) candidate(t *task, culprit *model.Call, a account) witness.Candidate {
	all := witness.Candidate{
		Header: c.header, Fixed: append(slices.Concat(a.polls, a.beside), entryOf(culprit)),
		LostUntil: t.log.LostUntil, CountsClaims: len(a.others) > 0,
	}
	// A family that is known in full would be in doubt again in a history that is not complete.
	all.Header.Complete = (all.Header.Complete || a.spansTasks || t.group != nil) && t.log.Whole && len(a.beside) == 0
	if len(a.polls) > 0 {
		all.Header.Guarantees.OfferWithin = c.model.OfferLimit()
	}
	if t.log.Recalled != 0 {
		at := model.Minus(t.First, time.Microsecond)
		all.Calls = append(all.Calls, witness.Entry{Record: history.Record{
			Start: at, End: at, Agent: recalledAgent, Task: t.id, Op: fabric.OpGet, Outcome: fabric.OK, Status: t.log.Recalled,
			Names: &history.Names{Agent: recalledName, Task: t.name()},
		}})
	}
	for _, entry := range t.log.Entries() {
		if entry.Number != culprit.Number {
			all.Calls = append(all.Calls, entry)
		}
	}
	for _, other := range c.tasksBeside(t, a) {
		all.Header.Complete, all.LostUntil = all.Header.Complete && other.log.Whole, max(all.LostUntil, other.log.LostUntil)
		all.Fixed = append(all.Fixed, other.log.Entries()...)
		if e := other.excuse; e != nil && !slices.ContainsFunc(other.log.Entries(), func(entry witness.Entry) bool { return entry.Number == e.call.Number }) {
			all.Fixed = append(all.Fixed, e.call)
		}
	}
	return all
}

// tasksBeside lists, once each, the other tasks whose calls a witness needs.
func (c *Checker) tasksBeside(t *task, a account) []*task {
	all := slices.Concat(a.others, a.related)
	if !a.spansTasks || len(a.polls) > 0 {
		for _, waiting := range append(slices.Clone(a.others), t) {
			all = append(all, c.groups.evidence(c, waiting)...)
		}
	}
	slices.SortFunc(all, func(x, y *task) int { return cmp.Compare(x.id, y.id) })
	return slices.DeleteFunc(slices.Compact(all), func(other *task) bool { return other == t })
}

func (c *Checker) witnessCall(r *history.Record) WitnessCall {
	shown := WitnessCall{
		Agent: r.AgentName(), Op: r.Event.String(), Start: inSeconds(r.Start), End: inSeconds(r.End),
		Lease: inSeconds(r.Lease), Token: r.TokenText(), Status: r.Status.String(), Replica: r.Replica, Answer: r.Answer,
		Options: optionsInWords(r.Asked()),
	}
	if r.Event == history.Clock {
		shown.Options = "off by " + r.By.String()
	}
	if r.Event == history.NoEvent {
		shown.Op, shown.Outcome = r.Op.String(), r.Outcome.String()
	}
	if words := executionWords[r.Op]; c.jobs != nil && r.Event == history.NoEvent && words != "" {
		// Nobody made these calls, and so they have no outcome or lease.
		shown.Op, shown.Outcome, shown.Lease = cmp.Or(unless(r.Outcome == fabric.Empty, "idle"), words), "", 0
	}
	if !c.header.Origin.IsZero() {
		shown.SentAt = c.header.Origin.Add(r.Start).UTC()
	}
	if r.Request != 0 {
		shown.Request = r.AgentName() + "-" + strconv.FormatUint(uint64(r.Request), 10)
	}
	return shown
}
