package check

import (
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// kind is an invariant or a hazard.
type kind uint8

const (
	exclusive kind = iota
	honoured
	expires
	fenced
	reclaimable
	final
	conserved
	monotonic
	truthful
	staleAccepted
	lateAccepted
	workTwice
	kindCount

	invariantCount = staleAccepted
)

var kindNames = [kindCount]string{
	"exclusive", "honoured", "expires", "fenced", "reclaimable", "final", "conserved", "monotonic", "truthful",
	HazardStaleAccepted, HazardLateAccepted, HazardWorkTwice,
}

const (
	witnessesPerKind = 3
	// voidable is how many of the latest violations, and of the latest hazards,
	// a late call can still void.
	voidable = 1 << 15
)

// findings holds exact totals, and bounded lists behind them.
type findings struct {
	Count              [kindCount]uint64
	Checked, Undecided [invariantCount]uint64
	Voided             uint64
	Violations         []finding
	Hazards            []finding
	// Violators are the tasks of the violations that can no longer be voided.
	Violators *roaring64.Bitmap
	Witnesses [kindCount][]keptWitness
}

type finding struct {
	Task history.TaskID
	At   time.Duration
	Kind kind
	// A claim of an unnamed task could explain it if that was Agent's, or was
	// anybody's and started by Inferred.
	Agent    history.AgentID
	Inferred time.Duration
	// Crowded says that it rests on other tasks too, so any late call could explain it.
	Crowded bool
}

type keptWitness struct {
	Finding finding
	Witness Witness
}

// account is a finding in words.
type account struct {
	kind     kind
	from, to time.Duration
	sentence string
	// polls are calls that belong in the witness but name no task.
	polls []trailEntry
	// others are the tasks that use up the lost claims which could explain it.
	others []*task
}

func newFindings() findings { return findings{Violators: roaring64.New()} }

func (f *findings) tally(invariant kind, decided bool) {
	if decided {
		f.Checked[invariant]++
	} else {
		f.Undecided[invariant]++
	}
}

// find records a violation or a hazard that culprit has brought to light.
func (c *Checker) find(t *task, culprit trailEntry, a account) {
	all, r := &c.Findings, &culprit.Record
	f := finding{Task: t.ID, At: c.Now, Kind: a.kind, Inferred: t.Inferred, Crowded: len(a.others) > 0}
	switch {
	case r.Event != history.NoEvent:
	case r.Outcome == fabric.Empty, r.Op == fabric.OpGet, t.Excuse != nil, c.promised.SharedHolders:
		f.Inferred = c.Now
	case r.Outcome == fabric.OK && needsLease(r.Op):
		f.Agent = r.Agent
	}
	all.Count[f.Kind]++
	if f.Kind >= invariantCount {
		all.Hazards = append(all.Hazards[max(len(all.Hazards)+1-voidable, 0):], f)
	} else {
		if len(all.Violations) == voidable {
			all.Violators.Add(uint64(all.Violations[0].Task))
			all.Violations = all.Violations[1:]
		}
		all.Violations = append(all.Violations, f)
	}
	if !c.trial && len(all.Witnesses[f.Kind]) < witnessesPerKind {
		all.Witnesses[f.Kind] = append(all.Witnesses[f.Kind], keptWitness{f, c.witness(t, culprit, f, a)})
	}
}

// void withdraws the findings from a time on that a late record could explain.
func (f *findings) void(from time.Duration, explained func(*finding) bool) {
	withdraw := func(one finding) bool {
		if one.At < from || !explained(&one) {
			return false
		}
		f.Count[one.Kind]--
		f.Voided++
		f.Witnesses[one.Kind] = slices.DeleteFunc(f.Witnesses[one.Kind], func(w keptWitness) bool { return w.Finding == one })
		return true
	}
	f.Violations = slices.DeleteFunc(f.Violations, withdraw)
	f.Hazards = slices.DeleteFunc(f.Hazards, withdraw)
}

// Report returns what has been found so far.
func (c *Checker) Report() Report {
	all := &c.Findings
	violators := all.Violators.Clone()
	for _, f := range all.Violations {
		violators.Add(uint64(f.Task))
	}
	report := Report{
		Calls: c.Calls, Tasks: c.Tasks.Count, ViolatingTasks: violators.GetCardinality(),
		Voided: all.Voided, Witnesses: []Witness{}, Answers: c.Answers.commonestFirst(),
	}
	for k, name := range kindNames {
		if kind(k) < invariantCount {
			report.Invariants = append(report.Invariants, c.invariant(kind(k)))
		} else {
			report.Hazards = append(report.Hazards, Hazard{name, all.Count[k], hazardExplanations[name]})
		}
		for _, kept := range all.Witnesses[k] {
			report.Witnesses = append(report.Witnesses, kept.Witness)
		}
	}
	return report
}

func (c *Checker) invariant(k kind) Invariant {
	all := &c.Findings
	tally := Invariant{Name: kindNames[k], Checked: all.Checked[k], Violations: all.Count[k], Undecided: all.Undecided[k]}
	// A grant whose token fell was counted as a test when it was answered.
	if k != monotonic {
		tally.Checked += tally.Violations
	}
	if tally.Checked = max(tally.Checked, tally.Violations); tally.Checked == 0 {
		tally.NotApplicable = c.whyUntestable(k)
	}
	return tally
}
