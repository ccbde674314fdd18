#!/bin/sh
# The nodes of postgres-failover.yaml: sh postgres-node.sh VERB FOLDER PORT OTHER_PORT
set -eu
verb=$1 folder=$2 port=$3 other=$4

# Debian keeps the server's programs off PATH.
for bin in /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done

if [ "$verb" = promote ]; then
  # Two primaries at once are outside anything that PostgreSQL promises.
  while pg_isready -q -h 127.0.0.1 -p "$other" -U soak -d postgres; do sleep 0.1; done
  exec psql -X -h 127.0.0.1 -p "$port" -U soak -d postgres -c 'SELECT pg_promote()'
fi

data=$folder/data
set --
if [ "$(id -u)" = 0 ]; then
  # It refuses to run as root. The user nobody may be barred from the folders above
  # the data, so it reaches them through a descriptor that is already open.
  install -d -o nobody -m 700 "$data"
  exec 9<"$data"
  data=/proc/self/fd/9
  cd /
  set -- setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups
fi
data=$data/cluster

case $verb in
init)
  exec "$@" initdb -D "$data" -U soak -A trust --no-sync
  ;;
copy)
  until pg_isready -q -h 127.0.0.1 -p "$other" -U soak -d postgres; do sleep 0.1; done
  exec "$@" pg_basebackup -D "$data" -h 127.0.0.1 -p "$other" -U soak --write-recovery-conf --checkpoint=fast --no-sync
  ;;
primary)
  # Once the replica has been promoted, this node comes back read-only, which keeps the agents away.
  replica=$folder/../replica/data/cluster
  if [ -e "$replica/PG_VERSION" ] && [ ! -e "$replica/standby.signal" ]; then "$@" touch "$data/standby.signal"; fi
  exec "$@" postgres -D "$data" -h 127.0.0.1 -p "$port" -k "" -c synchronous_standby_names='*'
  ;;
replica)
  exec "$@" postgres -D "$data" -h 127.0.0.1 -p "$port" -k ""
  ;;
esac
