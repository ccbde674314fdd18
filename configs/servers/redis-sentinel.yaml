# Starts a Redis master, two replicas and three Sentinels. It isolates a replica and a Sentinel,
# and twice stops the master for long enough that it is replaced. It needs Redis 7.
#
# A master that is asked to stop waits for its replicas, so these failovers must lose nothing.
# Redis does not promise that of a master that is killed or cut off. To see what is lost
# then, add --set faults.2.kind=isolate.
format: 1
agents: 30
lease: 2s
duration: 40 leases
timeout: 1s
max_outage: 30s
faults:
  - {kind: isolate, process: redis3, at: 3 leases, for: 2 leases}
  - {kind: isolate, process: sentinel3, at: 7 leases, for: 2 leases}
  - {kind: restart, process: leader, at: 12 leases, for: 4 leases}
  - {kind: restart, process: leader, at: 30 leases, for: 4 leases}
target:
  url: redis+sentinel://127.0.0.1:24411/soak
  leader: redis-cli -p 24411 sentinel get-master-addr-by-name soak
  # Sentinel rewrites each node's file, so that a node comes back in the role that it had.
  start:
    - name: redis1
      setup: touch {dir}/redis.conf
      command: >
        redis-server {dir}/redis.conf --bind 127.0.0.1 --port 24401 --dir {dir}
        --appendonly yes --appendfsync always --repl-diskless-sync-delay 0
      ready: 127.0.0.1:24401
    - name: redis2
      setup: &replica sh -c 'echo replicaof 127.0.0.1 24401 > "$0"' {dir}/redis.conf
      command: >
        redis-server {dir}/redis.conf --bind 127.0.0.1 --port 24402 --dir {dir}
        --appendonly yes --appendfsync always --repl-diskless-sync-delay 0
      ready: 127.0.0.1:24402
    - name: redis3
      setup: *replica
      command: >
        redis-server {dir}/redis.conf --bind 127.0.0.1 --port 24403 --dir {dir}
        --appendonly yes --appendfsync always --repl-diskless-sync-delay 0
      ready: 127.0.0.1:24403
    - name: sentinel1
      setup: &sentinel
        - sh
        - -c
        - printf 'sentinel %s\n' 'monitor soak 127.0.0.1 24401 2' 'down-after-milliseconds soak 1500' 'failover-timeout soak 5000' > "$0"
        - "{dir}/sentinel.conf"
      command: redis-server {dir}/sentinel.conf --sentinel --bind 127.0.0.1 --port 24411 --dir {dir}
      ready: 127.0.0.1:24411
    - name: sentinel2
      setup: *sentinel
      command: redis-server {dir}/sentinel.conf --sentinel --bind 127.0.0.1 --port 24412 --dir {dir}
      ready: 127.0.0.1:24412
    - name: sentinel3
      setup: *sentinel
      command: redis-server {dir}/sentinel.conf --sentinel --bind 127.0.0.1 --port 24413 --dir {dir}
      ready: 127.0.0.1:24413
