format: 1
name: smoke
seed: 1
target:
  driver: mcp
  reference:
    flaws: hollow-renew
agents: 10
cohorts: 0
workers: 1
lease: 1s
duration: 20s
rate: 0
work: 0.5 leases
heartbeat: 0.33 leases
poll: 0.25 leases
payload: 64
mix:
  finish: 60
  finish_late: 6
  release: 8
  abandon: 5
  disconnect: 2
  zombie: 6
  reclaim: 3
  audit: 10
timeout: 2s
max_outage: 10s
max_history: 10GB
