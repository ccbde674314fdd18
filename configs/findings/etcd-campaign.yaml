# etcd's Election.Campaign waits for the candidates before it to go, and does not then check
# that its own key is still there. A candidate whose session lapsed as it waited is told that
# it leads, beside the true leader (exclusive) or after a later one (monotonic).
format: 1
lease: 2s
duration: 60s
work: 2 leases
mix: {finish: 1}
faults:
  - {kind: partition, at: 3s, every: 12s, for: 2 leases, share: 40%}
target:
  driver: library
  options:
    consumer: env SETTINGS=defaults RECIPE=election ../../runs/installed/etcd-campaign/adapter
    consumers: 5
  guarantees: {heartbeats: automatic, recover_within: 4s, on_restart: refills, tokens: increasing}
  url: http://127.0.0.1:27107
  start:
    - name: etcd
      setup: sh ./install.sh etcd-lock etcd-campaign go.etcd.io/etcd/client/v3@v3.7.5
      command: >
        etcd --data-dir {dir} --listen-peer-urls http://127.0.0.1:27108
        --listen-client-urls http://127.0.0.1:27107 --advertise-client-urls http://127.0.0.1:27107
      ready: http://127.0.0.1:27107/health
