# An etcd leader that was paused for longer than a lease wakes up, still
# believes that it leads, and revokes leases that its successor has renewed. The
# holder is refused (honoured), or the task is granted again (exclusive).
#
# Each member is paused in turn, so that the leader is struck whichever it is.
format: 1
agents: 60
lease: 5s
duration: 80s
work: 4 leases
heartbeat: 0.2 leases
timeout: 1s
max_outage: 30s
mix: {finish: 1}
fail_fast: true
faults:
  - {kind: pause, process: etcd1, at: 8s, every: 36s, for: 7s}
  - {kind: pause, process: etcd2, at: 20s, every: 36s, for: 7s}
  - {kind: pause, process: etcd3, at: 32s, every: 36s, for: 7s}
target:
  url: [etcd://127.0.0.1:21379, etcd://127.0.0.1:22379, etcd://127.0.0.1:23379]
  start:
    - name: etcd1
      command: >
        etcd --name etcd1 --data-dir {dir}
        --listen-client-urls http://127.0.0.1:21379 --advertise-client-urls http://127.0.0.1:21379
        --listen-peer-urls http://127.0.0.1:21380 --initial-advertise-peer-urls http://127.0.0.1:21380
      env: &cluster
        ETCD_INITIAL_CLUSTER: etcd1=http://127.0.0.1:21380,etcd2=http://127.0.0.1:22380,etcd3=http://127.0.0.1:23380
      ready: http://127.0.0.1:21379/health
    - name: etcd2
      command: >
        etcd --name etcd2 --data-dir {dir}
        --listen-client-urls http://127.0.0.1:22379 --advertise-client-urls http://127.0.0.1:22379
        --listen-peer-urls http://127.0.0.1:22380 --initial-advertise-peer-urls http://127.0.0.1:22380
      env: *cluster
      ready: http://127.0.0.1:22379/health
    - name: etcd3
      command: >
        etcd --name etcd3 --data-dir {dir}
        --listen-client-urls http://127.0.0.1:23379 --advertise-client-urls http://127.0.0.1:23379
        --listen-peer-urls http://127.0.0.1:23380 --initial-advertise-peer-urls http://127.0.0.1:23380
      env: *cluster
      ready: http://127.0.0.1:23379/health
