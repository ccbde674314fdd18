# Celery on Redis, with acks_late: a task that fails while Redis is down cannot publish its
# retry. It is then rejected without being requeued, and is gone (bounded).
#
# No job is created near the outage, so none is lost in being handed over.
format: 1
lease: 2s
agents: 8
work: 3 leases
mix: {finish: 1, fail: 2}
max_outage: 30s
phases:
  - {name: jobs start, duration: 4s, rate: 2}
  - {name: outage, duration: 20s, rate: 0.001}
faults:
  - {kind: restart, process: redis, at: 5s, for: 8s}
target:
  driver: library
  options:
    producer: env SETTINGS=safest PYTHONPATH=../../adapters/shared python3 ../../adapters/celery/adapter.py produce
    consumer: env SETTINGS=safest PYTHONPATH=../../adapters/shared python3 ../../adapters/celery/adapter.py consume
    consumers: 1
  url: redis://127.0.0.1:27102
  start:
    - name: redis
      command: redis-server --bind 127.0.0.1 --port 27102 --dir {dir} --appendonly yes --appendfsync always
      ready: 127.0.0.1:27102
