# Soak a queue that is kept as files in a directory.
format: 1
name: dir
agents: 20
lease: 1s
duration: 10s
target:
  # The directory must exist, and be the same one for every worker. This is the
  # current directory; an absolute path looks like dir:///var/spool/jobs.
  url: dir://.
  options:
    prefix: queue- # the run's id follows; that folder is removed at the end
    tolerance: 5ms # how far the clocks of the workers' machines may differ
