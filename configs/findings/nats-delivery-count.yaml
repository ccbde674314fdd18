# nats-server 2.9.10: when a pull expires just as a lapsed message is chosen for
# it, the consumer's cursor goes back. The delivery count falls (monotonic), and
# a held message may be delivered again (exclusive).
format: 1
agents: 16
lease: 300ms
timeout: 100ms
poll: 1ms
mix: {abandon: 1}
phases:
  - {name: three messages, duration: 1s, rate: 3}
  - {name: short pulls, duration: 20s, rate: 0.001}
target:
  url: nats://127.0.0.1:14222
  start:
    - name: nats
      command: nats-server -js -sd {dir} -a 127.0.0.1 -p 14222
      ready: 127.0.0.1:14222
  options:
    wait: 10ms
