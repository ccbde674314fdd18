// Package metrics serves a run's or a worker's measurements to Prometheus. Its
// names are promised for good. It does not know what is good or bad.
package metrics

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/latency"
)

// Metrics is safe for concurrent use, and a nil one does nothing.
//
// What a process's own cohorts measured is named leasesoak_worker_*, apart from
// the run's merged series, so that no sum counts a call twice. A series appears
// once something has been observed for it.
type Metrics struct {
	mu          sync.Mutex
	worker, run totals
	// latest is the newest second, without its tally.
	latest     *latency.Second
	invariants []check.Invariant
	hazards    []check.Hazard
}

// New returns metrics that have seen nothing.
func New() *Metrics { return &Metrics{} }

// Serve answers GET /metrics on addr until stop is called.
func (m *Metrics) Serve(addr string) (stop func(), err error) {
	if m == nil {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("serving metrics: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "leasesoak"}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	// Serve ends only when stop closes it.
	serving.Go(func() { _ = server.Serve(listener) })
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

// ObserveTally adds what a cohort in this process measured.
func (m *Metrics) ObserveTally(tally *latency.Tally) {
	m.update(func() { m.worker.add(tally) })
}

// ObserveSecond adds one second of the run, merged over all cohorts.
func (m *Metrics) ObserveSecond(second *latency.Second) {
	m.update(func() {
		m.run.add(&second.Tally)
		latest := *second
		latest.Tally = latency.Tally{}
		m.latest = &latest
	})
}

// ObserveReport takes the checker's current totals.
func (m *Metrics) ObserveReport(report check.Report) {
	m.update(func() { m.invariants, m.hazards = slices.Clone(report.Invariants), slices.Clone(report.Hazards) })
}

func (m *Metrics) update(change func()) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}
