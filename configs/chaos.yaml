# yaml-language-server: $schema=scenario.schema.json
# The usual load under faults: on the network, and on any process that the run started.
format: 1
agents: 60
lease: 2s
duration: 15 leases
timeout: 1s
max_outage: 20s
faults:
  - {kind: random, every: 3 leases, for: 1 lease}
