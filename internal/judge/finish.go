package judge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/result"
)

// BeginSettling waits for every cohort to close or be lost. It reports whether
// there is settling to do, and when the last unresolved call can take effect.
func (j *Judge) BeginSettling(ctx context.Context) (due bool, unresolved time.Duration, err error) {
	if err := j.await(ctx, func() bool { return j.roster.standing().open == 0 }); err != nil {
		return false, 0, err
	}
	if err := j.awaitNow(ctx); err != nil {
		return false, 0, err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.fail(j.closeLoad())
	if due = !j.Aborted && j.Settling == nil; due {
		j.beginEvent(history.Settle)
	}
	return due, j.Unresolved, j.broken
}

// awaitNow returns once every call made so far has reached the checker.
func (j *Judge) awaitNow(ctx context.Context) error {
	now := j.clock.Now()
	return j.await(ctx, func() bool { return j.Released > now })
}

// Unfinished returns the tasks that no call so far has shown to be finished.
func (j *Judge) Unfinished(ctx context.Context, runID string) (agents.Leftovers, error) {
	if err := j.awaitNow(ctx); err != nil {
		return agents.Leftovers{}, err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return record.Leftovers(runID, j.evidence.Checker()), nil
}

// Untested reports whether an applicable invariant has yet to be put to the test.
func (j *Judge) Untested(invariant string) bool {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.Contains((&result.Result{Report: j.evidence.Checker().Report()}).Untested(), invariant)
}

// Disturb records a restart of the target around what disturb does to it.
func (j *Judge) Disturb(ctx context.Context, disturb func() error) error {
	j.mutex.Lock()
	j.beginEvent(history.Restart)
	j.Amnesia = new(result.Amnesia)
	err := j.checkpoint(ctx)
	j.mutex.Unlock()
	if err == nil {
		err = disturb()
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.beginEvent(history.Settle)
	return err
}

// Disturbed reports whether the target has been disturbed already. Doing so again
// would compare only the tasks that survived the first time.
func (j *Judge) Disturbed() bool {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.Amnesia != nil
}

// NoteAmnesia stores the comparison, which stands however the run then ends.
func (j *Judge) NoteAmnesia(amnesia *result.Amnesia) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.Amnesia = amnesia
	j.persist()
}

// EndSettling stores what settling covered, once its calls have been judged.
func (j *Judge) EndSettling(ctx context.Context, coverage result.Settling) error {
	if err := j.awaitNow(ctx); err != nil {
		return err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.endEvent()
	j.Settling = &coverage
	return j.checkpoint(ctx)
}

// Finish closes the record and returns the result, with its verdict.
func (j *Judge) Finish() *result.Result {
	j.Close()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.finished = true
	j.fail(j.closeLoad())
	j.noteLosses(j.roster.loseAll(j.Header.Guarantees.Lifetime(), "the run ended first"))
	j.endEvent()
	if j.broken == nil {
		j.fail(j.releaseBefore(record.Forever))
	}
	j.fail(errors.Join(j.evidence.Finish(), j.log.Close()))
	j.fail(j.watchFindings())
	if j.Settling == nil && len(j.Doubts) == 0 {
		j.doubt("the run ended before it had settled")
	}
	if j.Strike != nil && !j.Strike.Healed {
		j.doubt("a fault may still be in force: " + j.Strike.Fault.String())
	}
	if j.Amnesia != nil && j.Amnesia.Compared == 0 {
		j.doubt("no task was read both before and after the target was disturbed")
	}
	found := j.snapshot()
	if !j.Aborted {
		found.Doubts = append(found.Doubts, j.Health.Doubts(found.Answers)...)
		if _, due := j.config.Scenario.FaultSchedule(j.Profile.Lease).Next(0, nil); due && j.Strike == nil {
			found.Doubts = append(found.Doubts, "the load was over before any of its faults struck")
		}
		found.DoubtCoverage()
	}
	found.Decide()
	return found
}

// Discard removes what only a resumed run would need. Call it once the result is saved.
func (j *Judge) Discard(ctx context.Context) error {
	return errors.Join(os.Remove(filepath.Join(j.config.Dir, checkpointName)), j.stream.Delete(ctx))
}

// Snapshot returns the result so far, which is never a pass.
func (j *Judge) Snapshot() *result.Result {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	found := j.snapshot()
	found.Doubts = append(found.Doubts, "the run has not finished")
	found.Run.Unfinished = true
	found.Decide()
	return found
}

func (j *Judge) snapshot() *result.Result {
	report, err := j.evidence.Report()
	j.fail(err)
	loaded := j.Loaded
	if !j.LoadClosed {
		loaded = time.Duration(j.NextSecond) * time.Second
	}
	found := &result.Result{
		Format: result.Format, Report: report, Guarantees: j.Header.Guarantees,
		Doubts: slices.Clone(j.Doubts), Assumptions: slices.Concat(j.Profile.Notes, j.Notes),
		Latency: result.SummarizeCalls(&j.Total), Load: j.achieved(loaded.Seconds()),
		Run: &result.Run{
			Started: j.Header.Origin, Cohorts: j.Cohorts, Workers: j.Workers, Lease: j.Profile.Lease.Seconds(), ClockError: result.Millis(j.ClockError),
		},
		Settling: j.Settling, Amnesia: j.Amnesia, History: new(j.evidence.Summary()),
		Thresholds: j.gate.Results(), Trends: j.timeline.Trends(), Timeline: j.timeline.Points(),
		Incidents: slices.Clone(j.Incidents), IncidentTotals: maps.Clone(j.IncidentTotals),
		Errors: commonest(j.Errors), WireFaults: commonest(j.WireFaults),
	}
	if j.Superseded > 0 {
		found.Assumptions = append(found.Assumptions, fmt.Sprintf("%d calls of lost cohorts were reported after a gap had stood in for them, and are not in the history", j.Superseded))
	}
	return found
}

func (j *Judge) achieved(seconds float64) *result.Load {
	total := &j.Total
	calls := total.Answered() + total.Errors()
	if calls == 0 || seconds == 0 {
		return nil
	}
	perSecond := func(op fabric.Op) float64 { return float64(total.Calls[op].Outcomes[fabric.OK]) / seconds }
	return &result.Load{
		Seconds: seconds, CallsPerSecond: float64(calls) / seconds,
		CreatedPerSecond: perSecond(fabric.OpCreate), CompletedPerSecond: perSecond(fabric.OpComplete),
		ErrorRate: float64(total.Errors()) / float64(calls), LateCalls: total.Late, ThinSeconds: j.Health.Thin,
		GeneratorCPU: j.CPUSeconds / float64(j.NextSecond),
		StartLag:     result.Summarize(total.StartLag), Reclaim: result.Summarize(total.Reclaim),
		PoolWait: result.Summarize(total.PoolWait), RaceSkew: result.Summarize(total.RaceSkew),
	}
}

func commonest(texts record.Texts) []result.Counted {
	var counted []result.Counted
	for text, count := range texts {
		counted = append(counted, result.Counted{Text: text, Count: count})
	}
	slices.SortFunc(counted, func(a, b result.Counted) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Text, b.Text))
	})
	return counted
}

// Progress says how the run stands.
func (j *Judge) Progress() bus.Progress {
	elapsed, started, over := j.Elapsed()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	var response latency.Histogram
	for _, calls := range j.latest.Calls {
		response.Merge(calls.Response)
	}
	stats := j.evidence.Checker().Stats()
	progress := bus.Progress{
		Stage: bus.Starting, Elapsed: elapsed.Seconds(), Left: (j.Load.Duration() - elapsed).Seconds(),
		Calls: j.Total.Answered() + j.Total.Errors(), Errors: j.Total.Errors(),
		Held: stats.Held, Backlog: stats.Backlog, Violations: stats.Violations,
	}
	switch {
	case over:
		progress.Stage, progress.Left = bus.Settling, 0
	case started:
		progress.Stage, progress.Phase = bus.Loading, j.latest.Phase
		progress.CallsPerSecond, progress.P99 = response.Count(), result.Millis(response.Percentile(99))
	}
	return progress
}
