# Every key of format 1. Later versions must go on reading this file.
format: 1
name: everything
seed: 18446744073709551615
target:
  driver: table
  url:
    - postgres://soak:${DB_PASSWORD}@127.0.0.1:5432/jobs
    - postgres://soak:${DB_PASSWORD}@127.0.0.1:5433/jobs
  headers:
    X-Team: platform
  tls:
    ca: /certs/ca.pem
    cert: /certs/client.pem
    key: /certs/client.key
    server_name: db.example
  credentials:
    command: mint --for {agent}
    header: X-Agent
    prefix: "key "
  replica_header: X-Replica
  guarantees:
    late_holder: accepted
    admission: true
    expiry_slack: 500ms
  options:
    pool: 8
    pause: 5ms
    claim: |
      UPDATE jobs SET holder = $1
      RETURNING id
  start:
    - name: db
      setup: initdb {dir}
      command: [postgres, -D, "{dir}"]
      env:
        TZ: UTC
      ready: 127.0.0.1:5432
agents: 1200
cohorts: 4
workers: 2
lease: 5s
duration: 2h
rate: 250
work: 0.25 leases
heartbeat: 1s
poll: 100ms
payload: 4KB
mix:
  finish: 8
  finish_late: 7
  release: 6
  abandon: 5
  disconnect: 4
  zombie: 3
  reclaim: 2
  audit: 0.5
phases:
  - name: warm
    duration: 10m
    agents: 100
    rate: 20
    ramp: true
  - name: flood
    duration: 12 leases
    rate: max
races:
  rate: 3
  rivals: 6
  stampede: 1
  ambush: 2
  release_claim: 3
  invalidate_complete: 4
  admit_claim: 5
faults:
  - kind: delay
    at: 1m
    every: 5m
    for: 2 leases
    share: 0.25
    delay: 50ms
  - kind: kill
    at: 30m
    for: 0
    process: db
  - kind: command
    at: 1h
    inject: failover "to standby"
    heal: failback
    restarts: true
timeout: 3s
max_outage: 1m
thresholds:
  - claim_next.p99 < 50ms
  - rule: error_rate < 1%
    window: 1m
    stop: true
fail_fast: true
on_violation: snapshot now
settle:
  deadline: 20 leases
  commands:
    - backup
    - [restore, latest]
  restart: true
max_history: 2GiB
capacity:
  vary: rate
