package judge

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/judge/gate"
	"github.com/leasesoak/leasesoak/internal/judge/health"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
)

// monitor acts on outages, failing calls, thresholds and violations while the run goes on.
type monitor struct {
	config    *Config
	evidence  *evidence.Log
	gate      *gate.Gate
	brake     *brake
	incidents *incidents

	health health.Health
	// warned lists the kinds of call that have been reported as failing.
	warned []fabric.Op
	// alerted says that the first violation has been reported.
	alerted bool
}

func (m *monitor) observe(second *latency.Second, inGap bool, lastError string) error {
	m.config.Observer.ObserveSecond(second)
	outage := m.health.Observe(second, inGap)
	limit := time.Duration(m.config.Scenario.MaxOutage)
	if going := m.health.Outage; going != nil && going.To-going.From >= limit && !m.brake.aborted {
		outage = going
		m.brake.abort(fmt.Sprintf("the target gave no answer for %v (max_outage): %s", limit, lastError))
	}
	if outage != nil {
		m.incidents.add(result.Incident{Kind: result.IncidentOutage, Detail: lastError, Start: outage.From.Seconds(), End: outage.To.Seconds()})
	}
	m.watchCalls()
	return m.watchFindings()
}

// watchCalls warns of a kind of call that mostly fails, and ends a load in which
// one never works, since that load cannot pass however long it runs.
func (m *monitor) watchCalls() {
	describe := func(op fabric.Op) string { return m.health.Describe(op, m.evidence.Checker().Report().Answers) }
	for _, op := range m.health.Failing() {
		if !slices.Contains(m.warned, op) && m.config.OnIncident != nil {
			m.warned = append(m.warned, op)
			m.config.OnIncident("failing calls", describe(op))
		}
	}
	for _, op := range m.health.Broken() {
		switch {
		case m.brake.aborted:
		case op == fabric.OpClaimNext || op == fabric.OpComplete:
			// Settling needs both of these.
			m.brake.abort(describe(op))
		default:
			m.brake.stop(op.String() + " never worked")
		}
	}
}

func (m *monitor) watchFindings() error {
	found := m.evidence.Checker().Report()
	m.config.Observer.ObserveReport(found)
	if m.gate.ObserveHazards(found.Hazards); m.gate.ShouldStop() {
		m.brake.stop("a threshold failed")
	}
	if m.alerted || found.ViolatingTasks == 0 {
		return nil
	}
	m.alerted = true
	if m.config.Scenario.FailFast {
		m.brake.stop("it had found a violation (fail_fast)")
	}
	saved, err := m.evidence.Report()
	if err == nil && len(saved.Witnesses) > 0 && m.config.OnViolation != nil {
		m.config.OnViolation(saved.Witnesses[0])
	}
	return err
}
