#!/bin/sh
# Installs one of the ready adapters for a finding's scenario, which calls this as its setup:
#
#   sh install.sh ADAPTER FOLDER PACKAGE@VERSION
#
# FOLDER is under the repository's runs/installed. VERSION in the environment replaces the version.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
from=$root/adapters/$1 to=$root/runs/installed/$2 package=${3%@*}@${VERSION:-${3##*@}}
mkdir -p "$to"
cd "$to"

if [ -e "$from/package.json" ]; then
  cp "$from/adapter.mjs" "$from/package.json" "$root/adapters/shared/leasesoak.mjs" .
  npm install --prefer-offline --ignore-scripts --no-audit --save-exact "$package"
else
  cp "$from/adapter.go" "$root/adapters/shared/leasesoak.go" .
  cp "$from/go.mod.txt" go.mod
  go mod edit -require "$package"
  go build -mod=mod -o adapter
fi
