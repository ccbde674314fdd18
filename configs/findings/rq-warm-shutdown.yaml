# RQ: a worker counts as idle from when it takes a job until it starts it, and an idle worker
# obeys SIGTERM at once. So a warm shutdown can drop the job, which then never runs (conserved).
#
# Jobs take no time, so a worker spends much of its life between the two.
format: 1
lease: 1s
agents: 6
duration: 80s
rate: 5
work: 0s
mix: {finish: 1}
max_outage: 30s
faults:
  - {kind: restart, process: consumer, at: 4s, every: 4s, for: 100ms}
# On a busy machine a starved worker counts as one that may have died, and the loss as a hazard.
thresholds: [hazards.job_dropped < 1]
target:
  driver: library
  options:
    producer: env SETTINGS=defaults PYTHONPATH=../../adapters/shared python3 ../../adapters/rq/adapter.py produce
    consumer: env SETTINGS=defaults PYTHONPATH=../../adapters/shared python3 ../../adapters/rq/adapter.py consume
    consumers: 1
  url: redis://127.0.0.1:27103
  start:
    - name: redis
      command: redis-server --bind 127.0.0.1 --port 27103 --dir {dir} --appendonly yes --appendfsync always
      ready: 127.0.0.1:27103
