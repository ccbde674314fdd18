# Starts NATS, then kills, pauses and restarts it under load.
format: 1
lease: 2s
duration: 20 leases
timeout: 1s
max_outage: 30s
faults:
  - {kind: kill, at: 3 leases, for: 0.5 leases}
  - {kind: pause, at: 9 leases, for: 1 lease}
  - {kind: restart, at: 15 leases, for: 0.5 leases}
target:
  url: nats://127.0.0.1:14222
  guarantees:
    tokens: opaque # a kill sets delivery counts back; "increasing" shows it
  start:
    - name: nats
      command: nats-server -js -sd {dir} -a 127.0.0.1 -p 14222
      ready: 127.0.0.1:14222
