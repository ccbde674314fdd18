# Graphile Worker 0.17 with localQueue: one fetch can lock several jobs of a named queue, which
# then run at once, though a named queue promises one at a time (ordered). It needs no fault.
format: 1
lease: 2s
agents: 12
duration: 15s
rate: 5
mix: {finish: 1, group: 80%}
faults: []
target:
  driver: library
  options:
    producer: env LOCAL_QUEUE=4 node ../../runs/installed/graphile-named-queue/adapter.mjs produce
    consumer: env LOCAL_QUEUE=4 node ../../runs/installed/graphile-named-queue/adapter.mjs consume
    consumers: 1
  url: postgres://soak@127.0.0.1:27106/postgres
  start:
    - name: postgres
      setup: sh ./install.sh graphile-worker graphile-named-queue graphile-worker@0.17.3
      command: sh ../../adapters/shared/postgres.sh {dir} 27106
      ready: 127.0.0.1:27106
