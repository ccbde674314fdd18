// Step 4: a finding is counted, and the first few of each kind get a witness.

package check

import (
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	witnessesPerKind = 3
	// voidable is how many of the latest violations, and of the latest hazards,
	// a late call can still void.
	voidable = 1 << 15
)

// findings holds exact totals, and bounded lists behind them.
type findings struct {
	of                  [kindCount]tally
	violations, hazards []finding
	voided              uint64
	// violators are the tasks of the violations that can no longer be voided.
	violators *roaring64.Bitmap
}

type tally struct {
	found, checked, undecided uint64
	witnesses                 []keptWitness
}

// finding is what it takes to tell whether a late call could explain a violation or hazard.
type finding struct {
	kind kind
	task history.TaskID
	at   time.Duration
	// A lost claim could explain it if that was agent's, or was anybody's and
	// started by the time inferred.
	agent    history.AgentID
	inferred time.Duration
	// crowded says that it rests on other tasks too, so any late call could explain it.
	crowded bool
}

type keptWitness struct {
	finding finding
	witness Witness
}

// account is a finding in words, with what its witness needs beyond the task's own calls.
type account struct {
	from, to time.Duration
	sentence string
	// polls are calls that belong in the witness but name no task.
	polls []witness.Entry
	// others are the tasks that use up the lost claims which could explain it.
	others []*task
	// related are further tasks that it rests on, and beside further calls on other tasks.
	related []*task
	beside  []witness.Entry
	// spansTasks says that a call on any task might explain it.
	spansTasks bool
}

func newFindings() findings { return findings{violators: roaring64.New()} }

// tally counts a case in which an invariant was put to the test, or could not be.
func (f *findings) tally(invariant kind, decided bool) {
	if decided {
		f.of[invariant].checked++
	} else {
		f.of[invariant].undecided++
	}
}

// find records a violation or a hazard that the culprit has brought to light.
func (c *Checker) find(found kind, t *task, culprit *model.Call, a account) {
	f := finding{kind: found, task: t.id, at: c.model.Now, inferred: t.inferred, crowded: len(a.others) > 0 || a.spansTasks || t.group != nil}
	switch role := culprit.Op.Role(); {
	case culprit.Event != history.NoEvent:
	case a.spansTasks, culprit.Outcome == fabric.Empty, role == fabric.RoleRead, t.excuse != nil, c.model.Promised.SharedHolders:
		f.inferred = c.model.Now
	case culprit.Outcome == fabric.OK && role == fabric.RoleHolder:
		f.agent = culprit.Agent
	}
	c.keep(f, func() Witness { return c.prove(f, t, culprit, a) })
}

// keep counts a finding, and asks for the witnesses of the first few.
func (c *Checker) keep(f finding, prove func() Witness) {
	all, found := &c.findings, f.kind
	if found >= invariantCount {
		all.hazards = append(all.hazards[max(len(all.hazards)+1-voidable, 0):], f)
	} else {
		if len(all.violations) == voidable {
			all.violators.Add(uint64(all.violations[0].task))
			all.violations = all.violations[1:]
		}
		all.violations = append(all.violations, f)
	}
	count := &all.of[found]
	if count.found++; !c.replaying && len(count.witnesses) < witnessesPerKind {
		count.witnesses = append(count.witnesses, keptWitness{f, prove()})
	}
}

// void withdraws the findings from a time on that a late record could explain.
func (f *findings) void(from time.Duration, explained func(*finding) bool) {
	withdraw := func(one finding) bool {
		if one.at < from || !explained(&one) {
			return false
		}
		count := &f.of[one.kind]
		count.found--
		f.voided++
		count.witnesses = slices.DeleteFunc(count.witnesses, func(w keptWitness) bool { return w.finding == one })
		return true
	}
	f.violations = slices.DeleteFunc(f.violations, withdraw)
	f.hazards = slices.DeleteFunc(f.hazards, withdraw)
}

// Report returns what has been found so far.
func (c *Checker) Report() Report {
	c.flush()
	all := &c.findings
	violators := all.violators.Clone()
	for _, f := range all.violations {
		violators.Add(uint64(f.task))
	}
	report := Report{
		Calls: c.calls, Tasks: c.tasks.count, ViolatingTasks: violators.GetCardinality(),
		Features: c.header.Features, Voided: all.voided, Witnesses: []Witness{}, Answers: c.answers.commonestFirst(),
	}
	for k := range kindCount {
		if k < invariantCount {
			report.Invariants = append(report.Invariants, c.reportOn(k))
		} else {
			report.Hazards = append(report.Hazards, Hazard{k.String(), all.of[k].found, hazards[k-invariantCount].explanation})
		}
		for _, kept := range all.of[k].witnesses {
			report.Witnesses = append(report.Witnesses, kept.witness)
		}
	}
	if c.jobs != nil {
		c.reportOnLibrary(&report)
	}
	return report
}

func (c *Checker) reportOn(k kind) Invariant {
	count, rule := &c.findings.of[k], &invariants[k]
	shown := Invariant{Name: rule.name, Checked: count.checked, Violations: count.found, Undecided: count.undecided}
	// A violation is a test too, but a token was counted as one when it was granted.
	if k != monotonic {
		shown.Checked += shown.Violations
	}
	if c.model.Promised.Duplicates == fabric.DuplicatesAllowed && (k == exclusive || k == final) {
		// A second grant would have been no violation.
		shown.Checked, shown.Undecided = 0, 0
	}
	if rule.untestedPart != nil && shown.Checked > 0 && c.jobs == nil {
		shown.UntestedPart = rule.untestedPart(c)
	}
	if shown.Checked = max(shown.Checked, shown.Violations); shown.Checked == 0 {
		shown.NotApplicable = rule.notApplicable(&c.header)
	}
	return shown
}
