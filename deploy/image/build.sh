#!/usr/bin/env bash
# Builds the server into ROOT, and makes the one folder that it writes to.
set -euo pipefail
root=$(realpath --canonicalize-missing "${1:?usage: build.sh ROOT}")
cd "$(dirname "$0")/../.."

CGO_ENABLED=1 go build -ldflags='-s -w' -o "$root/opt/ortserve/ortserve" ./cmd/ortserve
install -D --mode=644 LICENSE "$root/opt/ortserve/licenses/ortserve/LICENSE"
mkdir -p "$root/usr/local/bin"
ln --symbolic --force ../../../opt/ortserve/ortserve "$root/usr/local/bin/ortserve"
install --directory --mode=1777 "$root/cache"
