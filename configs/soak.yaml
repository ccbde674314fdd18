# yaml-language-server: $schema=scenario.schema.json
# An hour of steady load, for leaks and rare faults. --duration scales both phases.
format: 1
agents: 1000
lease: 10s
duration: 1h
phases:
  - {name: ramp, duration: 30 leases, ramp: true}
  - {name: steady, duration: 330 leases}
