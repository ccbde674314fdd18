# yaml-language-server: $schema=scenario.schema.json
# As many calls as the target will take, each of them checked.
format: 1
agents: 64
lease: 1s
duration: 15 leases
rate: max
work: 0
mix:
  finish: 1000
  release: 20
  reclaim: 0.2
  audit: 20
  # Each of these takes an agent out for about a lease. They are rare, but
  # without them no lease would lapse.
  finish_late: 0.2
  abandon: 0.4
  disconnect: 0.1
  zombie: 0.5
