package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/latency"
)

// bounds are the histograms' upper bounds, in seconds.
var bounds = [...]float64{
	0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300,
}

type histogram struct {
	// counts ends with the values above every bound.
	counts [len(bounds) + 1]uint64
	sum    float64
}

func (h *histogram) add(values latency.Histogram) {
	for bucket, count := range values.All() {
		value := bucket.Highest()
		bucket, _ := slices.BinarySearch(bounds[:], value.Seconds())
		h.counts[bucket] += count
		h.sum += value.Seconds() * float64(count)
	}
}

type totals struct {
	observed                  bool
	outcomes                  [fabric.OpCount][fabric.OutcomeCount]uint64
	response, service         [fabric.OpCount]histogram
	startLag, reclaim, pickup histogram
	late                      uint64
}

func (t *totals) add(tally *latency.Tally) {
	t.observed = true
	for op, calls := range tally.Calls {
		t.response[op].add(calls.Response)
		t.service[op].add(calls.Service)
		for outcome, count := range calls.Outcomes {
			t.outcomes[op][outcome] += count
		}
	}
	t.startLag.add(tally.StartLag)
	t.reclaim.add(tally.Reclaim)
	t.pickup.add(tally.Pickup)
	t.late += tally.Late
}

type collector struct{ *Metrics }

// Describe names nothing, which lets the set of series grow during a run.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	worker, run, latest, invariants, hazards := c.worker, c.run, c.latest, c.invariants, c.hazards
	c.mu.Unlock()

	s := series{out, "leasesoak_"}
	series{out, "leasesoak_worker_"}.calls(&worker)
	s.calls(&run)
	if latest != nil {
		s.histogram("reclaim_seconds", "Time from a lease's expiry to the task's next grant.", nil, run.reclaim)
		s.histogram("pickup_seconds", "Time from when a new task was due to its first grant.", nil, run.pickup)
		s.state(latest)
	}
	// These are gauges, since a call that is reported late can withdraw a finding.
	for _, invariant := range invariants {
		labels := prometheus.Labels{"invariant": invariant.Name}
		s.gauge("invariant_checks", "Cases in which a broken fabric would have been caught.", labels, float64(invariant.Checked))
		s.gauge("invariant_undecided", "Cases too uncertain to judge.", labels, float64(invariant.Undecided))
		s.gauge("invariant_violations", "Violations found.", labels, float64(invariant.Violations))
	}
	for _, hazard := range hazards {
		s.gauge("hazards", "Risky events that the fabric never promised to prevent.", prometheus.Labels{"hazard": hazard.Name}, float64(hazard.Count))
	}
}

// series sends metrics whose names share a prefix.
type series struct {
	out    chan<- prometheus.Metric
	prefix string
}

func (s series) calls(t *totals) {
	if !t.observed {
		return
	}
	for op, outcomes := range t.outcomes {
		call := fabric.Op(op).String()
		for outcome, count := range outcomes {
			s.counter("calls_total", "Calls that have ended.", prometheus.Labels{"call": call, "outcome": fabric.Outcome(outcome).String()}, count)
		}
		s.histogram("call_duration_seconds", "Latency from a call's intended start.", prometheus.Labels{"call": call}, t.response[op])
		s.histogram("call_service_seconds", "Latency from a call's real start.", prometheus.Labels{"call": call}, t.service[op])
	}
	s.histogram("start_lag_seconds", "How long after a call was due, and its agent free, the generator started it.", nil, t.startLag)
	s.counter("late_calls_total", "Calls that started noticeably after they were due.", nil, t.late)
}

func (s series) state(second *latency.Second) {
	s.gauge("load_seconds", "Time under load that has been judged.", nil, second.At.Seconds()+1)
	s.gauge("agents", "Agents asked for.", nil, float64(second.Agents))
	s.gauge("asked_tasks_per_second", "Task rate asked for; zero at the maximum.", nil, second.Rate)
	s.gauge("backlog_tasks", "Unfinished tasks that nobody holds.", nil, float64(second.Backlog))
	s.gauge("held_tasks", "Tasks under a lease.", nil, float64(second.Held))
	s.gauge("generator_cpu_ratio", "The busiest load process's share of its cores.", nil, second.GeneratorCPU)
	if second.TargetMemory > 0 {
		s.gauge("target_memory_bytes", "Resident memory of a target that the run started.", nil, float64(second.TargetMemory))
	}
}

func (s series) describe(name, help string, labels prometheus.Labels) *prometheus.Desc {
	return prometheus.NewDesc(s.prefix+name, help, nil, labels)
}

func (s series) gauge(name, help string, labels prometheus.Labels, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help, labels), prometheus.GaugeValue, value)
}

func (s series) counter(name, help string, labels prometheus.Labels, value uint64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help, labels), prometheus.CounterValue, float64(value))
}

func (s series) histogram(name, help string, labels prometheus.Labels, h histogram) {
	cumulative := make(map[float64]uint64, len(bounds))
	var count uint64
	for i, bound := range bounds {
		count += h.counts[i]
		cumulative[bound] = count
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help, labels), count+h.counts[len(bounds)], h.sum, cumulative)
}
