# JetStream stores a pending message with the time it was published, not the
# time it was delivered. After a graceful restart, the lease on a message older
# than AckWait is over at once, and it is delivered again (exclusive).
#
# The first phase lets messages grow old: one agent is slow to take them.
format: 1
lease: 8s
work: 0.6 leases
heartbeat: 0.95 leases
poll: 200ms
mix: {finish: 1}
phases:
  - {name: backlog, duration: 11s, agents: 1, rate: 2}
  - {name: claims, duration: 10s, agents: 40, rate: 2}
faults:
  - {kind: restart, at: 12s, for: 100ms}
target:
  url: nats://127.0.0.1:14222
  start:
    - name: nats
      command: nats-server -js -sd {dir} -a 127.0.0.1 -p 14222
      ready: 127.0.0.1:14222
  guarantees:
    on_restart: keeps
