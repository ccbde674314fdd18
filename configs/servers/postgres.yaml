# Starts PostgreSQL, then kills, pauses and restarts it under load. It needs
# initdb and postgres on PATH (Debian: /usr/lib/postgresql/*/bin), and a user
# other than root.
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
  url: postgres://soak@127.0.0.1:15432/postgres
  start:
    - name: postgres
      setup: initdb -D {dir} -U soak -A trust --no-sync
      command: postgres -D {dir} -h 127.0.0.1 -p 15432 -k ""
      ready: 127.0.0.1:15432
