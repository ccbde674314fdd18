# Soak etcd's leases. A claim grants a lease and attaches a lock key to it in a
# transaction; every later write compares that key's create revision.
format: 1
name: etcd
agents: 200
lease: 2s # etcd grants whole seconds, and by default at least 2
duration: 30s
target:
  driver: etcd
  # A list spreads the agents over the members. Use etcds:// for TLS, and
  # user:password@ before the host to log in.
  url: etcd://127.0.0.1:2379
  options:
    prefix: leasesoak/ # the run's id follows; its keys are deleted at the end
