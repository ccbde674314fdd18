# yaml-language-server: $schema=scenario.schema.json
# Calls that several agents fire at one instant, over a light load.
format: 1
agents: 40
lease: 1s
duration: 15 leases
rate: 20
races:
  rate: 40 # begun a second
  rivals: 4
  ambush: 6 # the holder's call against claims, as its lease ends
  stampede: 1
  release_claim: 1
  invalidate_complete: 1
  admit_claim: 1
