#!/usr/bin/env bash
# Installs python.txt into this Python. A CUDA build of ONNX Runtime in ROOT
# shares torch's NVIDIA libraries, so their versions are chosen together.
set -euo pipefail
root=${1:?usage: python.sh ROOT}
requirements=$(dirname "$0")/python.txt
pip_install() { python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --only-binary :all: "$@"; }

if [[ -n ${TORCH_INDEX:-} ]]; then
  pip_install --index-url "$TORCH_INDEX" --constraint "$requirements" torch
fi
pip_install --requirement "$requirements" --requirement "$root/opt/ortserve/requirements.txt"

if [[ -s $root/opt/ortserve/requirements.txt ]]; then
  packages=$(python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  mkdir -p "$root/opt/nvidia/lib"
  find "$packages/nvidia" -name 'lib*.so*' -exec ln --symbolic --force --target-directory "$root/opt/nvidia/lib" {} +
fi
