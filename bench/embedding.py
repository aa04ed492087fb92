"""Races sentence-transformers at embedding with ModernBERT, from short queries to a long document.

"$(.ci/python reference)" bench/embedding.py
"""

import contextlib
import functools
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from harness import Server, Targets, interleaved, ortserve, post, prompts, timed
from limits import Machine
from sentence_transformers import SentenceTransformer

MODEL = "answerdotai/ModernBERT-base"
SERVERS = contextlib.ExitStack()
DTYPES = ("fp32", "int8")
# How far an element of a unit vector may be from the library's in fp32. In int8 that is a figure of the table.
TOLERANCE = 1e-4


@dataclass
class Workload:
    title: str
    lengths: list[int]
    # Each caller sends one text at a time, and the library is given as many at once.
    callers: int
    rounds: int


WORKLOADS = {
    "query": Workload("Queries of 16 tokens, 1 client", [16] * 8, 1, 3),
    "mixed": Workload("Texts of 8 to 128 tokens, 16 clients", [*range(8, 129, 8)], 16, 3),
    "passage": Workload("A text of 512 tokens", [512], 1, 3),
    "document": Workload("A text of 4,096 tokens", [4096], 1, 1),
}


@functools.cache
def library() -> Any:
    model = SentenceTransformer(MODEL, device="cpu")
    model.encode(["warm up"])
    return model


@functools.cache
def server(dtype: str) -> Server:
    return SERVERS.enter_context(ortserve(f"model={MODEL}", "--task=sentence-embeddings", f"--dtype={dtype}"))


@functools.cache
def machine() -> Machine:
    return Machine.measure()


def operations(length: int) -> int:
    """The multiplications and additions of one text's dense layers and attention."""
    config = library()[0].config
    dense = 2 * config.hidden_size * (4 * config.hidden_size + 3 * config.intermediate_size)
    keys = {"full_attention": length, "sliding_attention": min(length, config.local_attention + 1)}
    return sum(length * (dense + 4 * config.hidden_size * keys[kind]) for kind in config.layer_types)


def embed_here(served: Server, texts: list[str], callers: int) -> Any:
    def embed(text: str) -> Any:
        return post(f"{served.url}/embed", {"inputs": text})[0]

    with ThreadPoolExecutor(callers) as pool:
        return np.array(list(pool.map(embed, texts)))


def embed_there(texts: list[str], callers: int) -> Any:
    return library().encode(texts, batch_size=callers, normalize_embeddings=True)


def race(workload: Workload, targets: Targets) -> None:
    random.seed(0)
    tokenizer = library().tokenizer
    texts = prompts(tokenizer, [length - tokenizer.num_special_tokens_to_add() for length in workload.lengths])
    sides: dict[str, Callable[[list[str], int], Any]] = {"library": embed_there}
    sides |= {dtype: partial(embed_here, server(dtype)) for dtype in DTYPES}
    vectors: dict[str, Any] = {}

    def rate(side: str) -> float:
        return sum(workload.lengths) / timed(lambda: vectors.update({side: sides[side](texts, workload.callers)}))

    rates = dict(zip(sides, interleaved([partial(rate, side) for side in sides], workload.rounds), strict=True))
    peak = sum(workload.lengths) * machine().fp32 / sum(map(operations, workload.lengths))
    note = f"; the processor's peak would be {peak / rates['library']:.2f} times"
    targets.ratio(f"{workload.title}, fp32", rates["fp32"], rates["library"], "tokens/s", 2, note)
    worst = {dtype: np.abs(vectors[dtype] - vectors["library"]).max() for dtype in DTYPES}
    note = f"; an element differs by up to {worst['int8']:.3f}"
    targets.ratio(f"{workload.title}, int8", rates["int8"], rates["library"], "tokens/s", None, note)
    if not worst["fp32"] <= TOLERANCE:
        targets.failures.append(f"{workload.title}: a vector differs by {worst['fp32']:.1e}")


if __name__ == "__main__":
    with SERVERS:
        Targets.run("embedding", {name: partial(race, workload) for name, workload in WORKLOADS.items()})
