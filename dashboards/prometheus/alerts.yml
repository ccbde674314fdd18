groups:
  - name: leasesoak
    rules:
      - alert: LeasesoakInvariantViolated
        expr: leasesoak_invariant_violations > 0
        labels:
          severity: critical
        annotations:
          summary: "The target broke {{ $labels.invariant }}: `leasesoak report DIR` shows the witnesses."

      - alert: LeasesoakCallsFailing
        expr: |
          sum by (instance) (rate(leasesoak_calls_total{outcome=~"failed|unknown"}[1m]))
            / sum by (instance) (rate(leasesoak_calls_total[1m])) > 0.05
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of calls fail or get no answer.

      # On a fixed list of items nothing is created or completed, and the backlog
      # is only the items seen so far. The next two are for runs that create tasks.
      - alert: LeasesoakNothingCompleted
        expr: |
          sum by (instance) (rate(leasesoak_calls_total{call="complete", outcome="ok"}[1m])) == 0
            and on (instance) leasesoak_calls_total{call="create"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No task has been completed for ten minutes.

      - alert: LeasesoakBacklogGrowing
        expr: |
          min_over_time(leasesoak_backlog_tasks[5m]) > 30 + max_over_time(leasesoak_backlog_tasks[5m] offset 10m)
            and on (instance) leasesoak_calls_total{call="create"} > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: Tasks keep arriving faster than they are claimed.

      - alert: LeasesoakGeneratorSaturated
        expr: avg_over_time(leasesoak_generator_cpu_ratio[1m]) > 0.9
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A load process is out of CPU, so latency says more of it than of the target.
