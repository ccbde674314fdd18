# yaml-language-server: $schema=scenario.schema.json
# A short run with every behaviour, long enough to test each invariant.
format: 1
agents: 200
lease: 2s
duration: 10 leases
