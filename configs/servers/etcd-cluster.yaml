# Starts three etcd members, then isolates, kills and restarts the leader under load.
# It needs curl.
format: 1
agents: 30
lease: 3s
duration: 30 leases
timeout: 1s
max_outage: 30s
faults:
  - {kind: isolate, process: leader, at: 3 leases, for: 2 leases}
  - {kind: kill, process: leader, at: 10 leases, for: 1 lease}
  - {kind: isolate, process: leader, direction: in, at: 16 leases, for: 2 leases}
  - {kind: restart, process: leader, at: 23 leases, for: 1 lease}
target:
  url: [etcd://127.0.0.1:24101, etcd://127.0.0.1:24102, etcd://127.0.0.1:24103]
  leader:
    - sh
    - -c
    - for n in 1 2 3; do curl -sm 1 127.0.0.1:2410$n/metrics | grep -q '^etcd_server_is_leader 1' && echo etcd$n; done
  start:
    - name: etcd1
      command: >
        etcd --name etcd1 --data-dir {dir}
        --listen-client-urls http://127.0.0.1:24101 --advertise-client-urls http://127.0.0.1:24101
        --listen-peer-urls http://127.0.0.1:24111 --initial-advertise-peer-urls http://127.0.0.1:24111
      env: &cluster
        ETCD_INITIAL_CLUSTER: etcd1=http://127.0.0.1:24111,etcd2=http://127.0.0.1:24112,etcd3=http://127.0.0.1:24113
      ready: http://127.0.0.1:24101/health
    - name: etcd2
      command: >
        etcd --name etcd2 --data-dir {dir}
        --listen-client-urls http://127.0.0.1:24102 --advertise-client-urls http://127.0.0.1:24102
        --listen-peer-urls http://127.0.0.1:24112 --initial-advertise-peer-urls http://127.0.0.1:24112
      env: *cluster
      ready: http://127.0.0.1:24102/health
    - name: etcd3
      command: >
        etcd --name etcd3 --data-dir {dir}
        --listen-client-urls http://127.0.0.1:24103 --advertise-client-urls http://127.0.0.1:24103
        --listen-peer-urls http://127.0.0.1:24113 --initial-advertise-peer-urls http://127.0.0.1:24113
      env: *cluster
      ready: http://127.0.0.1:24103/health
