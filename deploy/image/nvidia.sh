#!/usr/bin/env bash
# Installs into ROOT the CUDA and cuDNN libraries that ONNX Runtime asks for,
# all linked from /opt/nvidia/lib. The driver comes from the host.
set -euo pipefail
root=${1:?usage: nvidia.sh ROOT}
packages=$root/opt/nvidia/packages

python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-compile --only-binary :all: \
  --target "$packages" --requirement "$root/opt/ortserve/requirements.txt"
find "$packages" \( -name include -o -name '*.a' \) -prune -exec rm -r {} +
mkdir -p "$root/opt/nvidia/lib"
find "$packages" -name 'lib*.so*' -exec ln --symbolic --relative --target-directory "$root/opt/nvidia/lib" {} +
