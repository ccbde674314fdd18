package judge

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/judge/gate"
	"github.com/leasesoak/leasesoak/internal/judge/timeline"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
)

// logIntervals bounds the length of latency.hlog.
const logIntervals = 3600

func (j *Judge) openMeasurements() (err error) {
	if j.gate, err = gate.New(j.config.Scenario.Thresholds, j.Profile.Lease); err != nil {
		return err
	}
	j.timeline = timeline.New()
	interval := (j.Load.Duration()/logIntervals + time.Second).Truncate(time.Second)
	j.log, err = timeline.OpenLog(filepath.Join(j.config.Dir, "latency.hlog"), j.Header.Origin, interval, j.Log)
	return err
}

func (j *Judge) measure(envelope *bus.Envelope) {
	for _, measured := range envelope.Tallies {
		second := j.second(measured.Second)
		second.Merge(measured.Tally)
		second.GeneratorCPU = max(second.GeneratorCPU, envelope.CPU)
	}
	j.Errors.Merge(envelope.Errors)
	j.WireFaults.Merge(envelope.WireFaults)
	j.ClockError = max(j.ClockError, envelope.ClockError)
	j.Unresolved = max(j.Unresolved, envelope.Unresolved)
	if envelope.LastError != "" {
		j.LastError = envelope.LastError
	}
}

func (j *Judge) lastSecond() int { return int((j.Load.Duration() - 1) / time.Second) }

// second returns the open second that a measurement goes into. The last one
// also takes the calls that ended after the load, which are often the slowest.
func (j *Judge) second(index int) *latency.Second {
	index = max(min(index, j.lastSecond()), j.NextSecond)
	if j.Seconds[index] == nil {
		j.Seconds[index] = new(latency.Second)
	}
	return j.Seconds[index]
}

func (j *Judge) noteReclaim(at, waited time.Duration) {
	if j.roster == nil {
		return
	}
	// Reclaims after the load waited for settling, not for the target.
	if standing := j.roster.standing(); !j.LoadClosed && at-standing.loadStart < j.Load.Duration() {
		j.second(int((at - standing.loadStart) / time.Second)).Reclaim.Record(waited)
	}
}

// closeSeconds passes on the seconds that every cohort has reported.
func (j *Judge) closeSeconds(standing standing) error {
	if !standing.started || j.LoadClosed {
		return nil
	}
	covered := j.Released - standing.loadStart
	if standing.stopping {
		covered = min(covered, standing.reached)
	}
	for j.NextSecond < min(int(covered/time.Second), j.lastSecond()) {
		if err := j.closeSecond(); err != nil {
			return err
		}
	}
	return nil
}

// closeLoad passes on what is left, as one last second.
func (j *Judge) closeLoad() error {
	if j.LoadClosed {
		return nil
	}
	j.LoadClosed = true
	j.Loaded, _, _ = j.Elapsed()
	j.roster.stop()
	j.noteRecovery()
	for index, second := range j.Seconds {
		if index > j.NextSecond {
			j.second(j.NextSecond).Merge(&second.Tally)
			delete(j.Seconds, index)
		}
	}
	if len(j.Seconds) == 0 {
		return nil
	}
	return j.closeSecond()
}

func (j *Judge) closeSecond() error {
	second := j.second(j.NextSecond)
	delete(j.Seconds, j.NextSecond)
	second.At = time.Duration(j.NextSecond) * time.Second
	j.NextSecond++

	phase, _ := j.Load.At(second.At + time.Second/2)
	stats := j.evidence.Checker().Stats()
	second.Phase, second.Agents, second.Rate = phase.Name, phase.Agents, phase.ScheduledRate()
	second.Backlog, second.Held, second.TargetMemory = stats.Backlog, stats.Held, j.config.TargetMemory()
	j.latest = *second
	j.Total.Merge(&second.Tally)
	j.CPUSeconds += second.GeneratorCPU
	j.gate.Observe(second)
	j.timeline.Observe(second)
	j.config.Metrics.ObserveSecond(second)
	j.watchHealth(second)
	if err := j.watchFindings(); err != nil {
		return err
	}
	return j.log.Observe(second)
}

func (j *Judge) watchHealth(second *latency.Second) {
	outage := j.Health.Observe(second, j.roster.standing().loadStart+second.At < j.GapEnd)
	limit := time.Duration(j.config.Scenario.MaxOutage)
	if going := j.Health.Outage; going != nil && going.To-going.From >= limit && !j.Aborted {
		outage = going
		j.abort(fmt.Sprintf("the target gave no answer for %v (max_outage): %s", limit, j.LastError))
	}
	if outage != nil {
		j.noteIncident(result.Incident{Kind: result.IncidentOutage, Detail: j.LastError, Start: outage.From.Seconds(), End: outage.To.Seconds()})
	}
	j.watchCalls()
}

// watchCalls warns of a kind of call that mostly fails, and ends a load in which
// one never works, since that load cannot pass however long it runs.
func (j *Judge) watchCalls() {
	describe := func(op fabric.Op) string { return j.Health.Describe(op, j.evidence.Checker().Report().Answers) }
	for _, op := range j.Health.Failing() {
		if !slices.Contains(j.Warned, op) && j.config.OnIncident != nil {
			j.Warned = append(j.Warned, op)
			j.config.OnIncident("failing calls", describe(op))
		}
	}
	for _, op := range j.Health.Broken() {
		switch {
		case j.Aborted:
		case op == fabric.OpClaimNext || op == fabric.OpComplete:
			// Settling needs both of these.
			j.abort(describe(op))
		default:
			j.stop(op.String() + " never worked")
		}
	}
}

// watchFindings acts on violations and thresholds while they are fresh.
func (j *Judge) watchFindings() error {
	found := j.evidence.Checker().Report()
	j.config.Metrics.ObserveReport(found)
	if j.gate.ObserveHazards(found.Hazards); j.gate.ShouldStop() {
		j.stop("a threshold failed")
	}
	if j.Alerted || found.ViolatingTasks == 0 {
		return nil
	}
	j.Alerted = true
	if j.config.Scenario.FailFast {
		j.stop("it had found a violation (fail_fast)")
	}
	saved, err := j.evidence.Report()
	if err == nil && len(saved.Witnesses) > 0 && j.config.OnViolation != nil {
		j.config.OnViolation(saved.Witnesses[0])
	}
	return err
}
