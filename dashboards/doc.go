// Package dashboards holds the Grafana dashboard, the Prometheus configuration
// and alert rules, and their tests. It exports nothing.
package dashboards
