#!/usr/bin/env bash
# Puts ONNX Runtime beside the server in ROOT, with its licences and, in
# requirements.txt, the NVIDIA packages that this build of it asks for.
# EMULATOR runs a server that was built for another processor.
set -euo pipefail
home=${1:?usage: library.sh ROOT cpu|cuda}/opt/ortserve
device=${2:?usage: library.sh ROOT cpu|cuda}
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

# The server knows the version, and checks each file against its checksum. It
# pulls nothing without a model.
${EMULATOR:+"$EMULATOR"} "$home/ortserve" pull --device "$device" --cache-dir "$work/cache" "$(dirname "$0")/../../examples/models/iris"
fetched=("$work"/cache/onnxruntime/*-"$device")
install --mode=755 "${fetched[0]}"/lib* "$home"

release=$(basename "${fetched[0]}")
package=onnxruntime
[[ $device == cpu ]] || package=onnxruntime-gpu
python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --dest "$work" "$package==${release%%-*}"
python3 -m zipfile --extract "$work"/*.whl "$work/wheel"
install -D --mode=644 --target-directory "$home/licenses/onnxruntime" "$work"/wheel/onnxruntime/{LICENSE,ThirdPartyNotices.txt}
sed --quiet --regexp-extended 's/^Requires-Dist: (nvidia-[^;]+);.*/\1/p' "$work"/wheel/*.dist-info/METADATA >"$home/requirements.txt"
