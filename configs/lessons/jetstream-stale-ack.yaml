# JetStream matches an ack by the message alone, so a worker whose lease has
# passed to another can still delete the task. That is a hazard by default. This
# scenario demands that it be refused, and so fails on fenced.
format: 1
target:
  url: nats://127.0.0.1:4222
  guarantees:
    stale_holder: refused
    late_holder: accepted
