# yaml-language-server: $schema=scenario.schema.json
# The load that `leasesoak capacity` scales up, to find how much the target takes.
format: 1
agents: 200
lease: 2s
duration: 10 leases
