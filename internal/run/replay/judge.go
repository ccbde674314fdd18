package replay

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Judged is one try, as the checker saw it.
type Judged struct {
	// Broke names what the try broke, if anything.
	Broke string
	// Void says why a try that broke nothing tested nothing, if so.
	Void   string
	Report check.Report
	// Steps has the records of each step, under the script's names.
	Steps [][]history.Record
}

// Judge checks a whole history. It returns the first invariant that was broken, or else
// the given hazard if that occurred.
func Judge(header history.Header, records []history.Record, hazard string) (broke string, report check.Report) {
	records = slices.SortedStableFunc(slices.Values(records), func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
	checker := check.New(header)
	for i := range records {
		checker.Add(&records[i])
	}
	checker.Finish()
	report = checker.Report()
	for _, witness := range report.Witnesses {
		if name := cmp.Or(witness.Invariant, witness.Hazard); witness.Invariant != "" || name == hazard {
			return name, report
		}
	}
	return "", report
}

func (t *try) judge() Judged {
	judged, all := Judged{Void: t.void}, t.earlier
	labels := map[history.TaskID]string{}
	for index, step := range t.script {
		for _, r := range t.steps[index].records {
			if r.Event == history.NoEvent && r.Op == fabric.OpCreate {
				labels[r.Task] = step.Task
			}
		}
		t.remember(t.steps[index].records)
	}
	names := t.agentNames()
	for index := range t.script {
		records := t.steps[index].records
		for i := range records {
			r := &records[i]
			if r.Task != 0 && labels[r.Task] == "" {
				// The history lacks that task's past, and so cannot be judged.
				return Judged{Void: "it was granted a task that an earlier try had left"}
			}
			// Under these names a request's number would lead to nothing in the target's logs.
			r.Request = 0
			r.Names = &history.Names{Agent: names[r.Agent], Task: labels[r.Task], Holder: names[r.Holder]}
		}
		judged.Steps, all = append(judged.Steps, records), append(all, records...)
	}
	header := t.terms.Header
	if len(all) > 0 {
		// Times are easier to read when they count from the try's start.
		start := slices.MinFunc(all, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) }).Start
		header.Origin = header.Origin.Add(start)
		for i := range all {
			all[i].Start, all[i].End, all[i].Deadline = all[i].Start-start, all[i].End-start, all[i].Deadline-start
		}
	}
	if judged.Broke, judged.Report = Judge(header, all, t.Breaks); judged.Broke != "" {
		judged.Void = ""
	} else if judged.Void == "" && t.wave != nil && outlasted(judged.Report, t.Breaks) {
		judged.Void = "no lease was sure to be live after the fault: make the lease longer"
	}
	return judged
}

// outlasted reports whether a rule that needs a live lease went untested, as when a restart takes longer than that.
func outlasted(report check.Report, breaks string) bool {
	return (breaks == "exclusive" || breaks == "honoured") &&
		slices.ContainsFunc(report.Invariants, func(i check.Invariant) bool { return i.Name == breaks && i.Checked == 0 })
}

// agentNames gives each holder its script's name, with a number once reconnecting has made it a new one.
func (t *try) agentNames() map[history.AgentID]string {
	names, sessions := map[history.AgentID]string{}, map[string]int{}
	for index, step := range t.script {
		for _, r := range t.steps[index].records {
			if r.Agent == 0 || names[r.Agent] != "" {
				continue
			}
			if names[r.Agent] = step.Agent; sessions[step.Agent] > 0 {
				names[r.Agent] += "#" + strconv.Itoa(sessions[step.Agent]+1)
			}
			sessions[step.Agent]++
		}
	}
	return names
}
