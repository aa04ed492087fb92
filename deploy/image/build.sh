#!/usr/bin/env bash
# Builds the server into ROOT with the licences of the code in it, and makes
# the one folder that it writes to.
set -euo pipefail
root=$(realpath --canonicalize-missing "${1:?usage: build.sh ROOT}")
home=$root/opt/ortserve
cd "$(dirname "$0")/../.."
export CGO_ENABLED=1

go build -trimpath -ldflags='-s -w' -o "$home/ortserve" ./cmd/ortserve

install -D --mode=644 LICENSE "$home/licenses/ortserve/LICENSE"
# Some distributions of Go move its licence, of which golang.org/x/sys has the same text.
install -D --mode=644 "$(go list -m -f '{{.Dir}}' golang.org/x/sys)/LICENSE" "$home/licenses/go/LICENSE"
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/ortserve | sort --unique |
  while read -r module dir; do
    find "$dir" -maxdepth 1 -type f -regextype posix-extended -iregex '.*/((un)?licen[cs]e|copying|notice|patents)[^/]*' \
      -exec install -D --mode=644 --target-directory "$home/licenses/$module" {} +
    [[ -d $home/licenses/$module ]] || { echo "$module has no licence file" >&2 && exit 1; }
  done

mkdir -p "$root/usr/local/bin"
ln --symbolic --force ../../../opt/ortserve/ortserve "$root/usr/local/bin/ortserve"
install --directory --mode=1777 "$root/cache"
