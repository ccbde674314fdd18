# Celery on Redis, with acks_late: a worker takes a task with BRPOP, and records it as
# unacknowledged in a second step. Whatever comes between the two loses the task (conserved).
#
# A SIGKILL would have to strike within that millisecond. Losing the reply does the same every time.
# Each fault strikes the worker, the producer, both or neither, and only the first case loses a task.
format: 1
lease: 1s
agents: 2
duration: 40s
rate: 10
work: 0s
mix: {finish: 1}
max_outage: 30s
faults:
  - {kind: lost_reply, at: 4s, every: 4s, for: 500ms, share: 50%}
target:
  driver: library
  options:
    producer: env SETTINGS=safest PYTHONPATH=../../adapters/shared python3 ../../adapters/celery/adapter.py produce
    consumer: env SETTINGS=safest PYTHONPATH=../../adapters/shared python3 ../../adapters/celery/adapter.py consume
    consumers: 1
  url: redis://127.0.0.1:27101
  start:
    - name: redis
      command: redis-server --bind 127.0.0.1 --port 27101 --dir {dir} --appendonly yes --appendfsync always
      ready: 127.0.0.1:27101
