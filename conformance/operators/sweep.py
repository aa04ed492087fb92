"""Sends empty, huge and mismatched tensors and far indices to every operator, and fails if one ends the server."""

import argparse
import http.client
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import graphs
import numpy as np
from launch import free_ports

MEMORY_CAP = 2 << 30
Inputs = dict[str, np.ndarray]


def resized(array: np.ndarray, shape: list[int]) -> np.ndarray:
    if math.prod(shape) == 0 or array.size == 0:
        return np.zeros(shape, array.dtype)
    return np.resize(array, shape)


def other_shapes(shape: list[int]) -> Iterator[list[int]]:
    yield from ([], [0], [1], shape[1:], shape[:-1], [*shape, 2], [1, *shape], [0] * len(shape))
    for axis, size in enumerate(shape):
        for other in (0, 1, size + 1, size * 40):
            yield [*shape[:axis], other, *shape[axis + 1 :]]
        if len(shape) > 1:  # With no elements, a huge dimension costs the caller nothing.
            huge = list(shape)
            huge[axis], huge[axis - 1] = 1 << 31, 0
            yield huge


def other_values(array: np.ndarray) -> Iterator[np.ndarray]:
    values: list[float] = []
    if array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        values = [v for v in (0, -1, 7, -100000, 1 << 31, 1 << 62) if limits.min < v < limits.max] + [
            limits.min,
            limits.max,
        ]
    elif array.dtype.kind == "f":
        values = [0, -1e9, 1e9, 3e38, math.nan]
    for value in values if array.size else []:
        yield np.full_like(array, value)
        for at in (0, -1):
            one = array.copy()
            one.flat[at] = value
            yield one


def mutations(inputs: Inputs) -> Iterator[tuple[str, Inputs]]:
    yield "valid", inputs
    for name, array in inputs.items():
        for shape in other_shapes(list(array.shape)):
            yield f"{name} of shape {shape}", inputs | {name: resized(array, shape)}
        for other in other_values(array):
            yield f"{name} from {other.flat[0]} to {other.flat[-1]}", inputs | {name: other}
    # A size that changes everywhere at once gets past an operator's checks that its inputs agree.
    for size in sorted({size for array in inputs.values() for size in array.shape}):
        yield (
            f"0 for every {size}",
            {k: resized(v, [0 if s == size else s for s in v.shape]) for k, v in inputs.items()},
        )
    for axis in range(max(array.ndim for array in inputs.values())):
        yield (
            f"0 on every axis {axis}",
            {k: resized(v, [0 if i == axis else s for i, s in enumerate(v.shape)]) for k, v in inputs.items()},
        )
    yield "all scalars", {k: resized(v, []) for k, v in inputs.items()}
    yield "all vectors", {k: v.reshape(-1) for k, v in inputs.items()}


def body(inputs: Inputs) -> str:
    tensors = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": graphs.DATATYPES[array.dtype.name],
            "data": array.reshape(-1).tolist(),
        }
        for name, array in inputs.items()
    ]
    return json.dumps({"inputs": tensors})


def serve(binary: str, model: Path, port: int) -> list[str]:
    flags = ["--host", "127.0.0.1", "--http-port", str(port), "--grpc-port", "0", "--metrics-port", "0"]
    return [binary, "serve", str(model.parent), *flags, "--threads", "1", "--max-memory", "64MiB", "--device", "cpu"]


class Server:
    def __init__(self, binary: str, model: Path, seconds: float) -> None:
        [port] = free_ports(1)
        self.process = subprocess.Popen(
            serve(binary, model, port),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"GOTRACEBACK": "none"},
        )
        resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        deadline = time.monotonic() + 30
        while self.call("GET", "ready") != 200 and self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        self.connection.close()
        self.connection.timeout = seconds

    def call(self, method: str, route: str, text: str | None = None) -> int | str:
        try:
            self.connection.request(method, f"/v2/models/m/{route}", text)
            reply = self.connection.getresponse()
            reply.read()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            return "slow" if isinstance(error, TimeoutError) else "ended"
        return reply.status

    def stop(self) -> None:
        self.connection.close()
        self.process.kill()
        self.process.wait()


def sweep(graph: graphs.Graph, args: argparse.Namespace, model: Path) -> Iterator[tuple[str, int | str]]:
    model.write_bytes(graph.model.SerializeToString())
    server, seen = Server(args.binary, model, args.seconds), set()
    try:
        if server.process.poll() is not None:
            yield "load", "ended"
            return
        for what, inputs in mutations(graph.inputs):
            if (text := body(inputs)) in seen:
                continue
            seen.add(text)
            outcome = server.call("POST", "infer", text)
            yield what, outcome
            if isinstance(outcome, str):
                server.stop()
                server = Server(args.binary, model, args.seconds)
    finally:
        server.stop()


def is_refused(graph: graphs.Graph, binary: str, model: Path) -> bool:
    """Reports whether the server says that it cannot load the graph, and does not crash."""
    model.write_bytes(graph.model.SerializeToString())
    try:
        ended = subprocess.run(
            serve(binary, model, free_ports(1)[0]), capture_output=True, text=True, timeout=30, check=False
        )
    except subprocess.TimeoutExpired:
        return False
    return ended.returncode == 1 and any(cause in ended.stderr for cause in ("ONNX Runtime cannot load", "is a map"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("operators", nargs="*", help="all, unless some are named")
    parser.add_argument("--graphs", type=int, help="the most graphs for one operator")
    parser.add_argument("--seconds", type=float, default=2, help="after which a call is reported as slow")
    args = parser.parse_args()
    found, unreachable = graphs.by_operator()
    wanted = set(args.operators) or graphs.operators()
    calls, faults = 0, {"ended": set[str](), "slow": set[str]()}
    with tempfile.TemporaryDirectory() as folder:
        # With no warm-up, a fault is found by the call that causes it.
        Path(folder, "model-settings.json").write_text(
            json.dumps({"name": "m", "parameters": {"extra": {"warmup_shapes": []}}})
        )
        model = Path(folder, "model.onnx")
        refused = {name for name in wanted & set(unreachable) if is_refused(unreachable[name], args.binary, model)}
        for operator in sorted(wanted & set(found)):
            for graph in found[operator][: args.graphs]:
                for what, outcome in sweep(graph, args, model):
                    calls += 1
                    if isinstance(outcome, str):
                        faults[outcome].add(operator)
                    if isinstance(outcome, str) or (what == "valid" and outcome != 200):
                        print(outcome, operator, graph.name, what, flush=True)
    missed = wanted - set(found) - refused
    print(f"{calls} calls to {len(wanted & set(found))} of {len(wanted)} operators")
    print("Refused at load, for want of a kernel or for taking a map:", *sorted(refused))
    print("Neither called nor refused:", *sorted(missed))
    print("Slow:", *sorted(faults["slow"]))
    print("Ended the server:", *sorted(faults["ended"]))
    return 1 if faults["ended"] or missed else 0


if __name__ == "__main__":
    sys.exit(main())
