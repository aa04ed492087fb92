"""Measures ortserve beside MLServer, CTranslate2 and sentence-transformers, on the same cores and the same work.

"$(.ci/python peers)" bench/peers.py [--write] [mlserver] [start] [t5] [embeddings] [onnx]
"""

import contextlib
import random
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import chart
import ctranslate2
import numpy as np
import servers
import torch
import transformers
from harness import (
    MIB,
    NO_SPECULATION,
    SCRATCH,
    SMOL,
    THREADS,
    Server,
    Targets,
    exactly,
    interleaved,
    medians,
    ortserve,
    prompts,
)
from launch import ROOT
from sentence_transformers import SentenceTransformer

ROUNDS = 5
# A round of MLServer's takes most of a minute.
SLOW_ROUNDS = 3
FLAN, E5 = "google/flan-t5-small", "intfloat/e5-small-v2"
MIXED: list[dict[str, Any]] = [
    {},
    {"do_sample": True, "temperature": 0.8, "top_k": 40},
    {"repetition_penalty": 1.1},
    {"do_sample": True, "top_p": 0.9},
]
Rate = Callable[[], float]


def fastest(setups: Sequence[Rate]) -> Rate:
    """One trial of each picks a peer's set-up, and warms it."""
    trials = [rate() for rate in setups]
    print("trials:", *(f"{rate:.4g}" for rate in trials), file=sys.stderr)
    return setups[trials.index(max(trials))]


def race(ours: Rate, setups: Sequence[Rate]) -> list[float]:
    return interleaved([ours, fastest(setups)], ROUNDS)


def generation_rate(server: Server, api: str, clients: int, mixed: bool = False) -> float:
    """128 tokens in and 64 out, with the end token ruled out."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    work = exactly(prompts(tokenizer, [128] * max(clients, 2)), 64)
    for i, request in enumerate(work):
        request["parameters"] = request["parameters"] | (MIXED[i % len(MIXED)] if mixed else {})
    result = server.bench("m", work, f"--api={api}", f"--clients={clients}", "--warm-up=0")
    # MLServer counts none, and a text need not split again into the tokens that made it.
    tokens = result["output_tokens"] or sum(len(ids) for ids in tokenizer(result["texts"]).input_ids)
    if not 0.9 < tokens / (64 * len(work)) < 1.1:
        raise SystemExit(f"{server.url} gave {tokens} tokens for {len(work)} requests of 64")
    return float((result["output_tokens"] or 64 * len(work)) / result["seconds"])


def warm(server: Server, api: str) -> Server:
    server.bench("m", [], f"--api={api}", "--requests=1", "--warm-up=0", "--input-tokens=8", "--output-tokens=1")
    return server


def start_up(start: Callable[[], contextlib.AbstractContextManager[Server]], api: str) -> tuple[float, int]:
    """Seconds from launch to a first token, and the memory resident then."""
    launched = time.perf_counter()
    with start() as server:
        warm(server, api)
        return time.perf_counter() - launched, server.resident()


def against_mlserver(targets: Targets) -> None:
    with (
        ortserve(f"m={SMOL}", NO_SPECULATION) as default,
        ortserve(f"m={SMOL}", "--dtype=int8", NO_SPECULATION) as int8,
        servers.mlserver_huggingface(0) as alone,
        servers.mlserver_huggingface(THREADS) as workers,
        servers.mlserver_huggingface(0, optimum=True) as optimum,
    ):
        for peer in (alone, workers, optimum):
            warm(peer, "mlserver")
        loads: list[tuple[int, str, list[Server], dict[str, tuple[Server, float]]]] = [
            (1, "1 client", [alone], {"bf16": (default, 2.2)}),
            (16, "16 mixed clients", [alone, workers], {"bf16": (default, 7), "int8": (int8, 10)}),
        ]
        for clients, load, in_pytorch, reaches in loads:
            rate = partial(generation_rate, clients=clients, mixed=clients > 1)
            *ours, with_pytorch, with_optimum = interleaved(
                [
                    *(partial(rate, server, "v2") for server, _ in reaches.values()),
                    fastest([partial(rate, server, "mlserver") for server in in_pytorch]),
                    partial(rate, optimum, "mlserver"),
                ],
                SLOW_ROUNDS,
            )
            for (dtype, (_, reach)), figure in zip(reaches.items(), ours, strict=True):
                work = f"SmolLM2 {dtype}, {load}: mlserver-huggingface"
                targets.ratio(work, figure, with_pytorch, "tokens/s", reach)
                targets.ratio(f"{work} with Optimum", figure, with_optimum, "tokens/s", reach)


def against_mlserver_start(targets: Targets) -> None:
    starts = [
        (
            *start_up(partial(ortserve, f"m={SMOL}"), "v2"),
            *start_up(partial(servers.mlserver_huggingface, 0), "mlserver"),
        )
        for _ in range(1 + SLOW_ROUNDS)
    ][1:]  # The first warms the caches.
    time_ours, memory_ours, time_theirs, memory_theirs = medians(starts)
    figure = f"{time_ours / time_theirs:.2f} of the time ({time_ours:.1f} against {time_theirs:.1f} s)"
    targets.row("Warm start to first token: mlserver-huggingface", figure, "0.2", 5 * time_ours <= time_theirs)
    figure = f"{memory_ours / memory_theirs:.2f} of it ({memory_ours / MIB:.0f} against {memory_theirs / MIB:.0f} MiB)"
    targets.row("Resident memory then: mlserver-huggingface", figure, "1", memory_ours <= memory_theirs)


def converted(model: str) -> str:
    folder = Path(SCRATCH.name, model)
    return str(ctranslate2.converters.TransformersConverter(model).convert(str(folder)))


def splits(load: Callable[..., Any]) -> list[Any]:
    """CTranslate2 with every core on one batch, and with a batch on each."""
    return [load(inter_threads=1, intra_threads=THREADS), load(inter_threads=THREADS, intra_threads=1)]


def per_second(work: Callable[[], int]) -> float:
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def against_ctranslate2(targets: Targets) -> None:
    """A library has no HTTP to pay for, and gets the 16 texts as one ready batch."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(FLAN)
    translators = splits(partial(ctranslate2.Translator, converted(FLAN), compute_type="float32"))

    texts = prompts(tokenizer, [128] * 16)

    def translate(translator: Any, beams: int) -> int:
        sources = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
        lengths = {
            "min_decoding_length": 64,
            "max_decoding_length": 64,
            "max_batch_size": 16 // translator.num_translators,
        }
        return sum(
            len(result.hypotheses[0]) for result in translator.translate_batch(sources, beam_size=beams, **lengths)
        )

    with ortserve(f"m={FLAN}", NO_SPECULATION) as server:

        def rate(beams: int) -> float:
            work = [{"text": text} for text in texts]
            flags = ["--clients=16", "--warm-up=0", "-p", "min_new_tokens=64", "-p", f"num_beams={beams}"]
            return float(server.bench("m", work, *flags)["output_tokens_per_second"])

        for beams, search in [(1, "greedy"), (4, "4 beams")]:
            peers: list[Rate] = [
                partial(per_second, partial(translate, translator, beams)) for translator in translators
            ]
            ours, theirs = race(partial(rate, beams), peers)
            targets.ratio(f"flan-t5-small fp32, 16 clients, {search}: CTranslate2", ours, theirs, "tokens/s", 1)


def against_embedders(targets: Targets) -> None:
    """The libraries get 16 texts at a time, which is what 16 clients could give them, sorted into batches."""
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(E5), SentenceTransformer(E5)
    encoders = splits(partial(ctranslate2.Encoder, converted(E5), compute_type="int8"))
    texts = prompts(tokenizer, [random.choice([8, 16, 32, 64, 128, 256]) for _ in range(128)])
    waves = [texts[start : start + 16] for start in range(0, len(texts), 16)]

    def sentence_transformers(batch: int) -> int:
        return sum(len(model.encode(wave, batch_size=batch)) for wave in waves)

    def ctranslate(encoder: Any, batch: int) -> int:
        def embed(ids: list[list[int]]) -> int:
            return len(np.asarray(encoder.forward_batch(ids).last_hidden_state).mean(axis=1))

        done = 0
        with ThreadPoolExecutor(encoder.num_encoders) as pool:
            for wave in waves:
                ids = sorted(tokenizer(wave).input_ids, key=len, reverse=True)
                done += sum(pool.map(embed, [ids[start : start + batch] for start in range(0, len(ids), batch)]))
        return done

    for dtype, peer, reach, setups in [
        ("fp32", "sentence-transformers", 1.5, [partial(sentence_transformers, batch) for batch in (2, 4, 16)]),
        ("int8", "CTranslate2 int8", 1, [partial(ctranslate, each, batch) for each in encoders for batch in (1, 2, 4)]),
    ]:
        with ortserve(f"m={E5}", f"--dtype={dtype}") as server:
            work = [{"text": text} for text in texts]
            ours, theirs = race(
                partial(request_rate, server, work, "--api=tensors"), [partial(per_second, setup) for setup in setups]
            )
        targets.ratio(f"e5-small-v2 {dtype}, mixed lengths, 16 clients: {peer}", ours, theirs, "texts/s", reach)


def request_rate(server: Server, work: list[dict[str, Any]], *flags: str) -> float:
    return float(server.bench("m", work, "--clients=16", "--warm-up=16", *flags)["requests_per_second"])


def against_mlserver_onnx(targets: Targets) -> None:
    iris = next((ROOT / "examples" / "models" / "iris").rglob("model.onnx"))
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(ortserve(f"m={iris}"))
        peers = [stack.enter_context(servers.mlserver_onnx(iris, *setup)) for setup in [(0, 0), (0, 16), (THREADS, 0)]]
        for transport in ["REST", "gRPC"]:

            def rate(side: Server, requests: int, is_grpc: bool = transport == "gRPC") -> float:
                return request_rate(
                    side, [], "--api=tensors", f"--requests={requests}", f"--grpc={side.grpc * is_grpc}"
                )

            ours, theirs = race(partial(rate, server, 30000), [partial(rate, peer, 2000) for peer in peers])
            targets.ratio(f"A random forest over {transport}, 16 clients: MLServer", ours, theirs, "requests/s", 10)


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    checks = {
        "mlserver": against_mlserver,
        "start": against_mlserver_start,
        "t5": against_ctranslate2,
        "embeddings": against_embedders,
        "onnx": against_mlserver_onnx,
    }
    Targets.run("peers", checks, on_write=chart.draw)
