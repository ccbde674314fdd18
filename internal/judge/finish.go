package judge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/result"
)

// Finish closes the record and returns the result, with its verdict.
func (j *Judge) Finish() *result.Result {
	j.Close()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.finished = true
	j.brake.fail(j.endLoad())
	j.noteLosses(j.roster.loseAll("the run ended first"))
	j.merger.endEvent(j.clock.Now())
	j.merger.setSkews(j.clock.Now())
	if j.brake.broken == nil {
		j.brake.fail(j.release(record.Forever))
	}
	closeHistory := j.evidence.Finish
	if j.brake.broken != nil {
		// The calls that were not recorded may explain those still in flight, so
		// those stay unjudged, and the history is not marked as whole.
		closeHistory = j.evidence.Close
	}
	j.brake.fail(errors.Join(closeHistory(), j.meter.log.Close()))
	j.brake.fail(j.monitor.watchFindings())
	if j.settling == nil && len(j.brake.doubts) == 0 {
		j.brake.doubt("the run ended before it had settled")
	}
	for _, fault := range j.incidents.inForce() {
		j.brake.doubt("a fault may still be in force: " + fault.String())
	}
	if j.amnesia != nil && j.amnesia.Compared == 0 {
		j.brake.doubt("no task was read both before and after the target was disturbed")
	}
	found := j.snapshot()
	if !j.brake.aborted {
		found.Doubts = append(found.Doubts, j.monitor.health.Doubts(found.Answers)...)
		if len(j.config.Scenario.FaultSchedule(j.terms.Profile.Lease).Lanes()) > 0 && len(j.incidents.faults) == 0 {
			found.Doubts = append(found.Doubts, "the load was over before any of its faults struck")
		}
		found.Doubts = append(found.Doubts, j.unstruck(found)...)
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
	j.brake.fail(err)
	terms := j.terms
	found := &result.Result{
		Format: result.Format, Report: report, Guarantees: terms.Header.Guarantees,
		Doubts: slices.Clone(j.brake.doubts), Assumptions: slices.Concat(terms.Profile.Notes, j.brake.notes),
		Run:      &result.RunInfo{Started: terms.Header.Origin, Cohorts: terms.Cohorts, Workers: terms.Workers, Lease: terms.Profile.Lease.Seconds()},
		Settling: j.settling, Amnesia: j.amnesia, History: new(j.evidence.Summary()),
		Incidents: slices.Clone(j.incidents.listed), IncidentTotals: maps.Clone(j.incidents.totals),
	}
	j.meter.fill(found, j.monitor.health.Thin)
	if found.Library != nil {
		found.Latency["pickup"] = result.CallLatency{Summary: result.Summarize(j.meter.total.Pickup)}
		found.Latency["recovery"] = result.CallLatency{Summary: result.Summarize(j.meter.total.Reclaim)}
	}
	if superseded := j.merger.superseded; superseded > 0 {
		found.Assumptions = append(found.Assumptions, fmt.Sprintf("%d calls of lost cohorts were reported after a gap had stood in for them, and are not in the history", superseded))
	}
	return found
}

// Progress says how the run stands.
func (j *Judge) Progress() bus.Progress {
	elapsed, started, over := j.Elapsed()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	var response latency.Histogram
	for _, calls := range j.meter.latest.Calls {
		response.Merge(calls.Response)
	}
	stats := j.evidence.Checker().Stats()
	progress := bus.Progress{
		Stage: bus.Starting, Elapsed: elapsed.Seconds(), Left: (j.terms.Load.Duration() - elapsed).Seconds(),
		Calls: j.meter.calls(), Errors: j.meter.total.Errors(),
		Held: stats.Held, Backlog: stats.Backlog, Violations: stats.Violations,
	}
	switch {
	case over:
		progress.Stage, progress.Left = bus.Settling, 0
	case started:
		progress.Stage, progress.Phase = bus.Loading, j.meter.latest.Phase
		progress.CallsPerSecond, progress.P99 = j.meter.latest.Answered()+j.meter.latest.Errors(), result.Millis(response.Percentile(99))
	}
	return progress
}
