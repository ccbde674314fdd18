# Scrapes the compose services "run" and "worker", each started with --metrics :9464.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: leasesoak-run
    static_configs:
      - targets: ["run:9464"]

  # The name has one address for each replica.
  - job_name: leasesoak-worker
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 10s
