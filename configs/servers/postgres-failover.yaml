# Starts PostgreSQL with a synchronous replica. It keeps a transaction open, kills the
# run's sessions and isolates the replica, then kills the primary and promotes the replica.
# Synchronous replication loses no acknowledged commit, so every guarantee must hold.
format: 1
agents: 30
lease: 2s
duration: 30 leases
timeout: 1s
max_outage: 30s
faults:
  - {kind: long_transaction, at: 1 lease, for: 12 leases, overlap: true}
  - {kind: kill_connections, at: 3 leases, for: 1 lease}
  - {kind: isolate, process: replica, at: 8 leases, for: 1.5 leases}
  - {kind: kill, process: primary, at: 16 leases, for: 5 leases}
  - {kind: command, inject: sh ./postgres-node.sh promote - 24302 24301, at: 16 leases, overlap: true}
target:
  # Each connection goes to whichever node takes writes.
  url: postgres://soak@127.0.0.1:24302,127.0.0.1:24301/postgres?target_session_attrs=read-write&sslmode=disable
  start:
    - name: primary
      setup: sh ./postgres-node.sh init {dir} 24301 24302
      command: sh ./postgres-node.sh primary {dir} 24301 24302
      ready: 127.0.0.1:24301
    - name: replica
      setup: sh ./postgres-node.sh copy {dir} 24302 24301
      command: sh ./postgres-node.sh replica {dir} 24302 24301
      ready: 127.0.0.1:24302
