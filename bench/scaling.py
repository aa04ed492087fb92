"""Measures prefix reuse, fairness, and how time and memory grow with the work.

"$(.ci/python reference)" bench/scaling.py [--write] [prefix] [fairness] [growth]
"""

import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import transformers
from harness import MIB, ROOT, SMOL, Server, Targets, exactly, ortserve, post, prompts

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
    targets.row("First token after 1,000 shared tokens", figure, "5 times", same and cold >= 5 * warm)


def fairness(targets: Targets) -> None:
    with ortserve(f"m={SMOL}", "--prefix-cache-tokens=0") as server, ThreadPoolExecutor() as pool:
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
        time.sleep(0.3)
        whole = server.bench("m", exactly(prompts(TOKENIZER, [2000]), 1), "--warm-up=0")["first_token_ms"]["p50"]
        stall = stream.result()["between_tokens_ms"]["p99"]
    # The last chunk attends to the most, so it takes more than its share, but not twice that.
    figure = f"{stall:.0f} ms, of the {whole:.0f} ms that the prompt took"
    targets.row(
        "Longest stall of a stream for a 2,000-token prompt", figure, "one chunk of 8", stall < 2 * whole * CHUNK / 2000
    )


def long_prompt(server: Server, scale: int) -> None:
    server.bench("m", exactly(prompts(TOKENIZER, [128 * scale]), 16), "--warm-up=0")


def many_clients(server: Server, scale: int) -> None:
    server.bench("m", exactly(prompts(TOKENIZER, [32] * 4 * scale), 16), "--warm-up=0", f"--clients={4 * scale}")


def large_tensor(server: Server, scale: int) -> None:
    size = 150_000 * scale
    tensor = {"name": "INPUT0", "datatype": "FP32", "shape": [1, size], "data": [0.123456] * size}
    post(f"{server.url}/v2/models/m/infer", {"inputs": [tensor]})


def cost(model: str, work: Callable[[Server], None]) -> tuple[float, int]:
    """The median seconds, and the peak resident memory."""
    with ortserve(f"m={model}", "--prefix-cache-tokens=0") as server:
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            work(server)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds), server.peak_resident()


def growth(targets: Targets) -> None:
    for name, model, work in [
        ("prompt (128 tokens)", SMOL, long_prompt),
        ("clients (4)", SMOL, many_clients),
        ("tensor (150,000 floats as JSON)", str(ROOT / "examples" / "models" / "echo-fp32"), large_tensor),
    ]:
        (seconds, memory), (more_seconds, more_memory) = (cost(model, partial(work, scale=scale)) for scale in (1, 10))
        figure = f"{more_seconds / seconds:.1f} times the time; {memory / MIB:.0f} to {more_memory / MIB:.0f} MiB"
        targets.row(
            f"Ten times the {name}", figure, "10 times", more_seconds <= 10 * seconds and more_memory <= 10 * memory
        )


if __name__ == "__main__":
    sys.exit(Targets.run("scaling", {"prefix": prefix, "fairness": fairness, "growth": growth}))
