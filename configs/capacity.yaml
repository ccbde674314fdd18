# yaml-language-server: $schema=scenario.schema.json
# The load that `leasesoak capacity` scales up, to find how much the target takes.
format: 1
# Where the ramp starts.
agents: 50
lease: 2s
# For how long the answer must hold, once it has warmed up.
duration: 4 leases
# The profile of an agent: change it to match yours.
work: 1 lease
heartbeat: 0.33 leases
poll: 1 lease
payload: 64
# Mostly plain work, with enough lapses to put the invariants to the test.
mix: {finish: 90, release: 2, abandon: 1, zombie: 3, audit: 4}
