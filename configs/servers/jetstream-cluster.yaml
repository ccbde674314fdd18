# Starts three NATS servers with a replicated stream, then isolates, kills and restarts
# the consumer's leader under load. It needs curl.
format: 1
agents: 30
lease: 3s
duration: 40 leases
timeout: 1s
max_outage: 40s
faults:
  - {kind: isolate, process: leader, at: 3 leases, for: 4 leases}
  - {kind: kill, process: leader, at: 15 leases, for: 2 leases}
  - {kind: restart, process: leader, at: 27 leases, for: 1 lease}
target:
  url: [nats://127.0.0.1:24201, nats://127.0.0.1:24202, nats://127.0.0.1:24203]
  options: {replicas: 3}
  guarantees:
    tokens: opaque # a new leader may have older delivery counts
    duplicates: after_fault # JetStream promises at least once, and no more
  # The last leader in the report is that of the run's consumer.
  leader:
    - sh
    - -c
    - curl -sm 1 '127.0.0.1:24221/jsz?accounts=true&consumers=true' | grep '"leader":' | tail -n 1
  start:
    - name: nats1
      command: >
        nats-server -js -sd {dir} -n nats1 -a 127.0.0.1 -p 24201 -m 24221 --cluster_name soak
        --cluster nats://127.0.0.1:24211 --routes nats://127.0.0.1:24211,nats://127.0.0.1:24212,nats://127.0.0.1:24213
      ready: http://127.0.0.1:24221/healthz
    - name: nats2
      command: >
        nats-server -js -sd {dir} -n nats2 -a 127.0.0.1 -p 24202 -m 24222 --cluster_name soak
        --cluster nats://127.0.0.1:24212 --routes nats://127.0.0.1:24211,nats://127.0.0.1:24212,nats://127.0.0.1:24213
      ready: http://127.0.0.1:24222/healthz
    - name: nats3
      command: >
        nats-server -js -sd {dir} -n nats3 -a 127.0.0.1 -p 24203 -m 24223 --cluster_name soak
        --cluster nats://127.0.0.1:24213 --routes nats://127.0.0.1:24211,nats://127.0.0.1:24212,nats://127.0.0.1:24213
      ready: http://127.0.0.1:24223/healthz
