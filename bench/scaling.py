"""Measures prefix reuse, fairness, and how time and memory grow with the work.

"$(.ci/python reference)" bench/scaling.py [--write] [prefix] [fairness] [growth]
"""

import json
import statistics
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import transformers
from harness import MIB, SMOL, Server, Targets, exactly, ortserve, prompts
from launch import ROOT

TOKENIZER = transformers.AutoTokenizer.from_pretrained(SMOL)
CHUNK = 256


def prefix(targets: Targets) -> None:
    shared, *questions = prompts(TOKENIZER, [1000, 20, 20, 20, 20])
    first, *later = exactly([shared + question for question in questions], 16)
    reports = []
    for kept in [0, 4096]:
        with ortserve(f"m={SMOL}", f"--prefix-cache-tokens={kept}") as server:
            server.bench("m", [first])
            reports.append(server.bench("m", later, "--warm-up=0"))
    cold, warm = (report["first_token_ms"]["p50"] for report in reports)
    same = reports[0]["texts"] == reports[1]["texts"]
    figure = (
        f"{cold / warm:.0f} times sooner ({warm:.0f} against {cold:.0f} ms), {'the same' if same else 'another'} text"
    )
    targets.row("First token after 1,000 shared tokens", figure, "5 times", cold >= 5 * warm, required=same)


def fairness(targets: Targets) -> None:
    with ortserve(f"m={SMOL}", "--prefix-cache-tokens=0") as server, ThreadPoolExecutor() as pool:
        long = exactly(prompts(TOKENIZER, [2000]), 1)
        # With fewer than 100 gaps, the 99th percentile is the longest.
        stream = pool.submit(
            server.bench,
            "m",
            [],
            "--requests=1",
            "--warm-up=0",
            "--input-tokens=8",
            "--output-tokens=99",
            "-p",
            "min_new_tokens=99",
        )
        while server.gauge("ortserve_kv_cache_bytes") == 0:
            time.sleep(0.01)
        whole = server.bench("m", long, "--warm-up=0")["first_token_ms"]["p50"]
        stall = stream.result()["between_tokens_ms"]["p99"]
    # The last chunk attends to the most, so it takes more than its share. A stream that met none would stall less.
    chunks = stall / (whole * CHUNK / 2000)
    figure = f"{stall:.0f} ms, of the {whole:.0f} ms that the prompt's 8 chunks took"
    targets.row("Longest stall of a stream for a 2,000-token prompt", figure, "one chunk", 0.5 < chunks < 2)


def long_prompt(server: Server, scale: int) -> float:
    return float(server.bench("m", exactly(prompts(TOKENIZER, [128 * scale]), 16), "--warm-up=0")["seconds"])


def many_clients(server: Server, scale: int) -> float:
    work = exactly(prompts(TOKENIZER, [32] * 4 * scale), 16)
    return float(server.bench("m", work, "--warm-up=0", f"--clients={4 * scale}")["seconds"])


def large_tensor(server: Server, scale: int) -> float:
    size = 150_000 * scale
    tensor = {"name": "INPUT0", "datatype": "FP32", "shape": [1, size], "data": [0.123456] * size}
    request = urllib.request.Request(f"{server.url}/v2/models/m/infer", json.dumps({"inputs": [tensor]}).encode())
    started = time.perf_counter()
    with urllib.request.urlopen(request) as reply:
        reply.read()
    return time.perf_counter() - started


def costs(model: str, work: Callable[[Server, int], float]) -> list[tuple[float, int]]:
    """At each scale, the median seconds and the most memory that the work added to an idle server's."""
    start = partial(ortserve, f"m={model}", "--prefix-cache-tokens=0")
    with start() as small, start() as large:
        idle = [small.resident(), large.resident()]
        seconds = zip(*[(work(small, 1), work(large, 10)) for _ in range(9)], strict=True)
        return [
            (statistics.median(column), server.peak_resident() - before)
            for column, server, before in zip(seconds, (small, large), idle, strict=True)
        ]


def growth(targets: Targets) -> None:
    for name, model, work in [
        ("prompt (128 tokens)", SMOL, long_prompt),
        ("clients (4)", SMOL, many_clients),
        ("tensor (150,000 floats as JSON)", str(ROOT / "examples" / "models" / "echo-fp32"), large_tensor),
    ]:
        (seconds, memory), (more_seconds, more_memory) = costs(model, work)
        figure = f"{more_seconds / seconds:.1f} times the time; {more_memory / memory:.1f} times the added memory"
        figure += f" ({memory / MIB:.0f} to {more_memory / MIB:.0f} MiB)"
        targets.row(
            f"Ten times the {name}", figure, "10 times", more_seconds <= 10 * seconds and more_memory <= 10 * memory
        )


if __name__ == "__main__":
    Targets.run("scaling", {"prefix": prefix, "fairness": fairness, "growth": growth})
