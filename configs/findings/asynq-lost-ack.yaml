# asynq 0.25 and later: if Redis is away when a task succeeds, asynq logs "Will retry syncing",
# but retries with a context that it has cancelled. The task stays active, and runs again when
# its lease has lapsed (the hazard work_done_twice).
#
# The outage is far shorter than the lease of 30 s. The run then waits for asynq's second sweep.
format: 1
lease: 2s
agents: 8
work: 1.5 leases
mix: {finish: 1}
max_outage: 30s
phases:
  - {name: jobs start, duration: 4s, rate: 2}
  - {name: outage and sweep, duration: 130s, rate: 0.2}
faults:
  - {kind: restart, process: redis, at: 4s, for: 6s}
thresholds: [hazards.work_done_twice < 1]
target:
  driver: library
  options:
    producer: ../../runs/installed/asynq-lost-ack/adapter produce
    consumer: ../../runs/installed/asynq-lost-ack/adapter consume
    consumers: 1
  url: redis://127.0.0.1:27104
  start:
    - name: redis
      setup: sh ./install.sh asynq asynq-lost-ack github.com/hibiken/asynq@v0.26.0
      command: redis-server --bind 127.0.0.1 --port 27104 --dir {dir} --appendonly yes --appendfsync always
      ready: 127.0.0.1:27104
