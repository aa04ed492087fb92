"""Measures prefix reuse, fairness, and how time and memory grow with the work.

"$(.ci/python reference)" bench/scaling.py [--write] [prefix] [passing] [stall] [growth]
"""

import json
import random
import statistics
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise

import transformers
from harness import (
    MIB,
    NO_REUSE,
    NO_SPECULATION,
    SMOL,
    Server,
    Targets,
    exactly,
    opened,
    ortserve,
    post,
    prompts,
    timed,
)
from launch import ROOT

TOKENIZER = transformers.AutoTokenizer.from_pretrained(SMOL)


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


def first_token(server: Server, prompt: str) -> float:
    return timed(lambda: post(f"{server.url}/v1/completions", {"model": "m", "prompt": prompt, "max_tokens": 1}))


def passing(targets: Targets) -> None:
    """Short requests are sent all through the long prompt, at random moments of its steps."""
    long, other, short = prompts(TOKENIZER, [4000, 4000, 16])
    with ortserve(f"m={SMOL}", NO_REUSE) as server, ThreadPoolExecutor() as pool:
        alone = first_token(server, other)
        running, waits = pool.submit(first_token, server, long), []
        while not wait([running], timeout=random.uniform(0.02, 0.08) * alone).done:
            waits.append(first_token(server, short))
        beside = running.result()
    figure = f"at worst {max(waits) / alone:.1%} of that prompt's {alone:.1f} s alone, over {len(waits)} requests"
    figure += f"; the prompt then took {beside:.1f} s"
    targets.row("A short request's first token during a 4,000-token prompt", figure, "20%", 5 * max(waits) < alone)


def stall(targets: Targets) -> None:
    [long] = prompts(TOKENIZER, [2000])
    with ortserve(f"m={SMOL}", NO_REUSE, NO_SPECULATION) as server, ThreadPoolExecutor() as pool:
        body = {"model": "m", "prompt": "Once upon a time", "max_tokens": 4000, "ignore_eos": True, "stream": True}
        with opened(f"{server.url}/v1/completions", body) as stream:
            stream.readline()
            arrivals, running = [time.perf_counter()], pool.submit(first_token, server, long)
            while not running.done() and stream.readline():
                arrivals.append(time.perf_counter())
        whole, longest = running.result(), max(later - earlier for earlier, later in pairwise(arrivals))
    figure = f"{1000 * longest:.0f} ms, or {longest / whole:.0%} of the prompt's {whole:.1f} s"
    targets.row("Longest stall of a stream for a 2,000-token prompt", figure, "20%", 5 * longest < whole)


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
    start = partial(ortserve, f"m={model}", NO_REUSE, NO_SPECULATION)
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
    Targets.run("scaling", {"prefix": prefix, "passing": passing, "stall": stall, "growth": growth})
