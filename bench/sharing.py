"""Measures generation while the cores are shared, with a process or with another model.

"$(.ci/python reference)" bench/sharing.py [--write] [process] [model]
"""

import contextlib
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from harness import NO_SPECULATION, SCRATCH, SMOL, Server, Targets, exactly, medians, ortserve, post, timed

ROUNDS, WIDTH = 3, 2048


def generate(server: Server, tokens: int) -> dict[str, Any]:
    return server.bench("m", exactly(["Once upon a time"], tokens), "--clients=1", "--warm-up=0")


def rate(server: Server, tokens: int) -> float:
    return float(generate(server, tokens)["output_tokens_per_second"])


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) as busy:
        try:
            yield
        finally:
            busy.kill()


def process(targets: Targets) -> None:
    for bits, dtype, tokens in [(16, "auto", 64), (8, "int8", 128)]:
        with ortserve(f"m={SMOL}", f"--dtype={dtype}", "--device=cpu", NO_SPECULATION) as server:
            rounds = []
            for _ in range(ROUNDS):
                # The pool takes a moment to find the cores free again.
                rate(server, tokens // 2)
                before = rate(server, tokens)
                with busy_process():
                    rounds.append((before, rate(server, tokens)))
        alone, beside = medians(rounds)
        figure = f"{beside / alone:.0%} ({beside:.1f} against {alone:.1f} tokens/s)"
        targets.row(f"Rate with {bits}-bit weights beside one busy process", figure, "40%", beside >= 0.4 * alone)


def write_products(path: Path) -> None:
    """A graph that keeps its pool busy for a second or two."""
    products = " ".join(f"h{i + 1} = MatMul(h{i}, w)" for i in range(32))
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        products (float[1] x) => (float[1, 1] y) <int64[2] shape = {{512, {WIDTH}}}> {{
            h0 = Expand(x, shape) {products} y = ReduceMax(h32)
        }}""")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(WIDTH, dtype=np.float32), "w"))
    onnx.save(graph, path)


def model(targets: Targets) -> None:
    path = Path(SCRATCH.name) / "products.onnx"
    write_products(path)
    with ortserve(f"m={SMOL}", f"long={path}", "--device=cpu", NO_SPECULATION) as server, ThreadPoolExecutor() as pool:
        finished = threading.Event()

        def long_run() -> float:
            inputs = [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]
            return timed(lambda: post(f"{server.url}/v2/models/long/infer", {"inputs": inputs}))

        def long_runs() -> list[float]:
            return [long_run() for _ in iter(finished.is_set, True)]

        rate(server, 8)
        alone, run_alone = generate(server, 48)["between_tokens_ms"], long_run()
        runs = pool.submit(long_runs)
        try:
            beside = generate(server, 96)["between_tokens_ms"]
        finally:
            finished.set()
        run_beside = max(runs.result())
    figure = f"{beside['p50'] / alone['p50']:.1f} times ({beside['p50']:.0f} against {alone['p50']:.0f} ms)"
    figure += f"; p99 {beside['p99']:.0f} ms"
    targets.row("A step beside another model's long runs", figure, "3 times", beside["p50"] <= 3 * alone["p50"])
    figure = f"{run_beside / run_alone:.1f} times ({run_beside:.1f} against {run_alone:.1f} s)"
    targets.row("The longest of those runs", figure, "3 times", run_beside <= 3 * run_alone)


if __name__ == "__main__":
    Targets.run("sharing", {"process": process, "model": model})
