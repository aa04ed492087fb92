"""Measures constrained generation on the binary, and compares coverage and masks with llguidance.

ORTSERVE_SCHEMAS_DIR=FOLDER "$(.ci/python schemas)" bench/schemas.py [--write] [masks] [rate] [stalls]
"""

import base64
import ctypes
import functools
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import time
import urllib.error
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import NO_REUSE, NO_SPECULATION, SCRATCH, SMOL, Server, Targets, opened, ortserve, post
from huggingface_hub import hf_hub_download
from launch import ROOT
from llguidance import LLMatcher, LLTokenizer

GRAMMAR = ROOT / "runtimes/internal/generate/grammar"
LARGE_VOCABULARY = "HuggingFaceTB/SmolLM3-3B"
BATCH, NEW_TOKENS, ROUNDS = 16, 48, 12


@functools.cache
def corpus() -> list[Any]:
    folder = os.environ.get("ORTSERVE_SCHEMAS_DIR") or sys.exit(
        "set ORTSERVE_SCHEMAS_DIR to a sample of JSONSchemaBench"
    )
    return [json.loads(path.read_bytes()) for path in sorted(Path(folder).glob("*.json"))]


def serve() -> Any:
    return ortserve(f"m={SMOL}", NO_SPECULATION, NO_REUSE)


def completion(schema: Any, tokens: int, **others: Any) -> dict[str, Any]:
    body = {"model": "m", "prompt": "An example, in JSON:", "max_tokens": tokens, "min_tokens": tokens, **others}
    return body | ({"json_schema": json.dumps(schema)} if schema else {})


def accepts(server: Server, schema: Any) -> bool:
    try:
        post(f"{server.url}/v1/completions", completion(schema, 1))
    except urllib.error.HTTPError as error:
        if error.code != 400:
            raise
        return False
    return True


def their_masks(tokenizer: LLTokenizer, case: dict[str, Any]) -> dict[str, Any] | None:
    """Drops from the case the documents that llguidance rules out, so that both sides read the same."""
    began = time.perf_counter()
    try:
        first = LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(case["schema"]), log_level=0)
    except ValueError:
        return None
    first.compute_bitmask()
    result: dict[str, Any] = {"compile": time.perf_counter() - began, "masks": []}
    if first.is_error():
        return None
    mask = (ctypes.c_uint32 * math.ceil(tokenizer.vocab_size / 32))()
    for document in list(case["documents"]):
        seconds = []
        for token in document:
            began = time.perf_counter()
            first.consume_token(token)
            first.unsafe_compute_mask_ptr(ctypes.addressof(mask), ctypes.sizeof(mask))
            seconds.append(time.perf_counter() - began)
        if first.is_error():
            case["documents"].remove(document)
            first = LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(case["schema"]), log_level=0)
        else:
            result["masks"] += seconds
            first.reset()
    return result


def our_masks(tokenizer: LLTokenizer, cases: list[dict[str, Any]]) -> Any:
    pieces = (
        b"" if tokenizer.is_special_token(i) else tokenizer.decode_bytes([i]) for i in range(tokenizer.vocab_size)
    )
    job = Path(SCRATCH.name) / "masks.json"
    job.write_text(json.dumps({"vocabulary": [base64.b64encode(piece).decode() for piece in pieces], "cases": cases}))
    command = ["go", "test", "-tags=long", "-run=^$", "-bench=Masks", "-benchtime=1x"]
    subprocess.check_call(command, cwd=GRAMMAR, env=os.environ | {"ORTSERVE_MASKS_JOB": str(job)}, stdout=sys.stderr)
    return json.loads(job.read_text())


def spread(seconds: list[float], unit: float) -> str:
    percentiles = statistics.quantiles(seconds, n=100, method="inclusive")
    figures = [statistics.mean(seconds), percentiles[49], percentiles[98], max(seconds)]
    return ", ".join(f"{figure / unit:,.{0 if figure >= 10 * unit else 1}f}" for figure in figures)


def masks(targets: Targets) -> None:
    tokenizer = LLTokenizer(hf_hub_download(LARGE_VOCABULARY, "tokenizer.json"))
    listing = Path(SCRATCH.name) / "schemas.json"
    listing.write_text(json.dumps([{"name": str(i), "schema": schema} for i, schema in enumerate(corpus())]))
    documents = json.loads(
        subprocess.check_output([sys.executable, GRAMMAR / "testdata/documents.py", "write", listing])
    )
    cases = [
        {"schema": json.dumps(schema), "documents": [tokenizer.tokenize_str(text) for text in documents[str(i)][:4]]}
        for i, schema in enumerate(corpus())
    ]
    theirs = [their_masks(tokenizer, case) for case in cases]
    with serve() as server:
        accepted, total = sum(accepts(server, schema) for schema in corpus()), len(cases)
    figure = f"{accepted} of {total}; llguidance accepts {total - theirs.count(None)}"
    targets.row("Schemas accepted", figure, "93%", required=accepted >= 0.93 * total)
    both: list[Any] = [pair for pair in zip(our_masks(tokenizer, cases), theirs, strict=True) if all(pair)]
    for measure, unit, seconds in [
        ("Compiling and the first mask, in ms", 1e-3, [[pair[side]["compile"] for pair in both] for side in (0, 1)]),
        ("Each later mask, in µs", 1e-6, [[s for pair in both for s in pair[side]["masks"]] for side in (0, 1)]),
    ]:
        figure = f"{spread(seconds[0], unit)}; llguidance {spread(seconds[1], unit)}"
        targets.row(f"{measure}: mean, median, 99th percentile, most", figure, "")


def endless(schema: dict[str, Any]) -> dict[str, Any]:
    """An array of the schema's values, so that no text ends before the others."""
    shared = {key: schema[key] for key in ["$schema", "definitions", "$defs"] if key in schema}
    item = {key: value for key, value in schema.items() if key not in {*shared, "id", "$id"}}
    return shared | {"type": "array", "minItems": 100, "items": item}


def rate(targets: Targets) -> None:
    with serve() as server, ThreadPoolExecutor(BATCH) as pool:
        spaced = corpus()[:: len(corpus()) // (BATCH + 2)]
        schemas = [schema for schema in map(endless, spaced) if accepts(server, schema)][:BATCH]
        assert len(schemas) == BATCH

        def tokens_a_second(batch: list[Any], salt: str, seed: int) -> float:
            options = {"temperature": 0.8, "seed": seed, "cache_salt": salt}
            bodies = [completion(schema, NEW_TOKENS, **options) for schema in batch]
            began = time.perf_counter()
            replies = list(pool.map(functools.partial(post, f"{server.url}/v1/completions"), bodies))
            assert all(reply["usage"]["completion_tokens"] == NEW_TOKENS for reply in replies)
            return BATCH * NEW_TOKENS / (time.perf_counter() - began)

        tokens_a_second(schemas, "kept", ROUNDS)
        # A new salt makes the server compile each schema anew. The order turns, since a machine's speed drifts.
        rates: list[list[float]] = [[], [], []]
        for seed in range(ROUNDS):
            batches: list[tuple[list[Any], str]] = [
                ([None] * BATCH, "kept"),
                (schemas, "kept"),
                (schemas, uuid.uuid4().hex),
            ]
            for i in [(seed + turn) % 3 for turn in range(3)]:
                rates[i].append(tokens_a_second(*batches[i], seed))
    free, warm, cold = map(statistics.median, rates)
    targets.ratio(f"{BATCH} different schemas in a batch, against none", warm, free, "tokens a second", 0.95)
    targets.ratio("The same, when each schema is new", cold, free, "tokens a second", 0.95)


def stalls(targets: Targets) -> None:
    largest = sorted(corpus(), key=lambda schema: -len(json.dumps(schema)))[:BATCH]
    with serve() as server, ThreadPoolExecutor(1) as pool:

        def gaps_beside(schemas: list[Any]) -> list[float]:
            """Between the tokens of a stream, while requests for one token each arrive in turn."""
            body = completion(None, 2000, temperature=0, stream=True)
            with opened(f"{server.url}/v1/completions", body) as stream:
                events = (time.perf_counter() for line in stream if line.strip())
                times = [next(events)]
                others = pool.submit(lambda: [accepts(server, schema) for schema in schemas])
                times += itertools.takewhile(lambda _: not others.done(), events)
            others.result()
            return [1000 * (later - earlier) for earlier, later in itertools.pairwise(times)]

        gaps_beside([None] * 2)
        free, constrained = gaps_beside([None] * BATCH), gaps_beside(largest)
    figure = f"{max(constrained):.0f} ms, against {max(free):.0f} ms when they bring none"
    measure = f"A stream's longest pause while others bring the {BATCH} largest schemas to a new server"
    targets.row(measure, figure, "under twice", max(constrained) < 2 * max(free))


if __name__ == "__main__":
    Targets.run("schemas", {"masks": masks, "rate": rate, "stalls": stalls})
