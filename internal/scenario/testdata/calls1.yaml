# A script of format 1, with every key.
format: 1
breaks: exclusive
seen: {failed: 12, tries: 40}
lease: 1s
steps:
  - {agent: A, call: create, task: t1, delay: 0.1 leases, group: g1, unique: u1, priority: 2}
  - {agent: A, call: admit, task: t1}
  - {agent: A, call: claim_next, max: 2, wait: 0.25 leases}
  - {fault: kill}
  - {agent: A, call: heartbeat, task: t1, after: 0.9985 leases, since: 3, spread: 2ms}
  - {agent: B, call: claim, task: t1, race: true, optional: true}
  - {agent: B, call: disconnect}
faults:
  - {kind: kill, for: 0s}
timeout: 2s
target:
  reference: {features: true}
