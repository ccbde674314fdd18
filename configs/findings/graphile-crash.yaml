# Graphile Worker, with its defaults: nothing awaits the query that records a job's end. If
# PostgreSQL is away, its rejection is unhandled and ends the process. Every other job that
# was running is cut short, and stays locked for 4 hours (the hazard job_dropped).
format: 1
lease: 2s
agents: 12
duration: 20s
rate: 2
work: 2 leases
mix: {finish: 1}
max_outage: 30s
faults:
  - {kind: kill, process: postgres, at: 6s, for: 2s}
thresholds: [hazards.job_dropped < 1]
target:
  driver: library
  options:
    producer: env SETTINGS=defaults node ../../runs/installed/graphile-crash/adapter.mjs produce
    consumer: env SETTINGS=defaults node ../../runs/installed/graphile-crash/adapter.mjs consume
    consumers: 1
  url: postgres://soak@127.0.0.1:27105/postgres
  start:
    - name: postgres
      setup: sh ./install.sh graphile-worker graphile-crash graphile-worker@0.18.0
      command: sh ../../adapters/shared/postgres.sh {dir} 27105
      ready: 127.0.0.1:27105
