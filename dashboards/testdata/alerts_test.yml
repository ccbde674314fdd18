# For `promtool test rules`: a healthy run raises nothing, nor does one on a fixed
# list of items, and a sick one raises everything.
rule_files: [../prometheus/alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - {series: 'leasesoak_invariant_violations{instance="healthy", invariant="exclusive"}', values: 0x200}
      - {series: 'leasesoak_calls_total{instance="healthy", call="complete", outcome="ok"}', values: 0+1000x200}
      - {series: 'leasesoak_calls_total{instance="healthy", call="complete", outcome="unknown"}', values: 0+10x200}
      - {series: 'leasesoak_backlog_tasks{instance="healthy"}', values: 0x60 500x140}
      - {series: 'leasesoak_generator_cpu_ratio{instance="healthy"}', values: 0.5x200}
      - {series: 'leasesoak_calls_total{instance="healthy", call="create", outcome="ok"}', values: 0+1000x200}
      - {series: 'leasesoak_calls_total{instance="items", call="create", outcome="ok"}', values: 0x200}
      - {series: 'leasesoak_calls_total{instance="items", call="complete", outcome="ok"}', values: 0x200}
      - {series: 'leasesoak_calls_total{instance="items", call="claim", outcome="ok"}', values: 0+1000x200}
      - {series: 'leasesoak_backlog_tasks{instance="items"}', values: 0+10x200}
      - {series: 'leasesoak_calls_total{instance="sick", call="create", outcome="ok"}', values: 7x200}
      - {series: 'leasesoak_invariant_violations{instance="sick", invariant="exclusive"}', values: 0x10 1x190}
      - {series: 'leasesoak_calls_total{instance="sick", call="complete", outcome="ok"}', values: 7x200}
      - {series: 'leasesoak_calls_total{instance="sick", call="complete", outcome="unknown"}', values: 0+10x200}
      - {series: 'leasesoak_backlog_tasks{instance="sick"}', values: 0+10x200}
      - {series: 'leasesoak_generator_cpu_ratio{instance="sick"}', values: 0.99x200}
    promql_expr_test:
      - expr: count by (alertname, instance) (max_over_time(ALERTS{alertstate="firing"}[50m]))
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="LeasesoakInvariantViolated", instance="sick"}', value: 1}
          - {labels: '{alertname="LeasesoakCallsFailing", instance="sick"}', value: 1}
          - {labels: '{alertname="LeasesoakNothingCompleted", instance="sick"}', value: 1}
          - {labels: '{alertname="LeasesoakBacklogGrowing", instance="sick"}', value: 1}
          - {labels: '{alertname="LeasesoakGeneratorSaturated", instance="sick"}', value: 1}
