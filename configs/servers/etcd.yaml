# Starts etcd, then kills, pauses and restarts it under load.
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
  url: etcd://127.0.0.1:12379
  start:
    - name: etcd
      command: >
        etcd --data-dir {dir} --listen-peer-urls http://127.0.0.1:12380
        --listen-client-urls http://127.0.0.1:12379 --advertise-client-urls http://127.0.0.1:12379
      ready: http://127.0.0.1:12379/health
