"""Races CTranslate2 at transcribing with Whisper, at each precision that both have.

"$(.ci/python peers)" bench/speech.py [--write] [fp32] [int8]
"""

import difflib
import functools
import io
import itertools
import json
import statistics
import urllib.request
import wave
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
import transformers
from harness import SCRATCH, THREADS, Server, Targets, checkpoint, interleaved, ortserve, timed
from launch import DIRECT, ROOT

MODEL = "openai/whisper-tiny"
CLIPS = ROOT / "cmd/ortserve/internal/e2e/testdata/whisper"
CLIENTS, ROUNDS, RATE = 16, 3, 16000
OPENING = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def samples_of(file: bytes) -> Any:
    with wave.open(io.BytesIO(file)) as recording:
        return np.frombuffer(recording.readframes(recording.getnframes()), "<i2")


@functools.cache
def recordings() -> list[bytes]:
    """A WAV file for each client, of one to three clips. Pauses of different lengths keep any two from being alike."""
    clips = itertools.cycle(samples_of((CLIPS / f"{name}.wav").read_bytes()) for name in ("english", "story"))
    files = []
    for client in range(CLIENTS):
        pause, file = np.zeros(RATE // 2 + 321 * client, "<i2"), io.BytesIO()
        with wave.open(file, "wb") as recording:
            recording.setparams((1, 2, RATE, 0, "NONE", ""))
            for clip in itertools.islice(clips, 1 + client % 3):
                recording.writeframes(np.concatenate([clip, pause]).tobytes())
        files.append(file.getvalue())
    return files


@functools.cache
def converted() -> str:
    converter = ctranslate2.converters.TransformersConverter(str(checkpoint(MODEL)))
    return str(converter.convert(str(Path(SCRATCH.name, "whisper"))))


@functools.cache
def processor() -> Any:
    return transformers.WhisperProcessor.from_pretrained(checkpoint(MODEL))


def with_ortserve(server: Server) -> list[str]:
    def transcribe(file: bytes) -> str:
        request = urllib.request.Request(f"{server.url}/?language=en", file, {"Content-Type": "audio/wav"})
        with DIRECT.open(request, timeout=600) as reply:
            return str(json.load(reply)["text"])

    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(transcribe, recordings()))


def with_ctranslate2(model: Any, batch: int) -> list[str]:
    """A library has no HTTP to pay for, and gets the recordings in ready batches. It too starts from their files."""

    def transcribe(files: list[bytes]) -> list[str]:
        samples = [samples_of(file).astype(np.float32) / 32768 for file in files]
        features = np.ascontiguousarray(processor().feature_extractor(samples, sampling_rate=RATE).input_features)
        results = model.generate(ctranslate2.StorageView.from_array(features), [OPENING] * len(files), beam_size=1)
        return [processor().tokenizer.decode(result.sequences_ids[0]) for result in results]

    # Recordings of one length share a batch, so that its texts end together.
    order = sorted(range(CLIENTS), key=lambda client: -len(recordings()[client]))
    batches = [[recordings()[client] for client in order[start : start + batch]] for start in range(0, CLIENTS, batch)]
    with ThreadPoolExecutor(model.num_workers) as workers:
        texts = dict(zip(order, itertools.chain.from_iterable(workers.map(transcribe, batches)), strict=True))
    return [texts[client] for client in range(CLIENTS)]


def fastest_setup(compute_type: str) -> tuple[str, Callable[[], list[str]]]:
    """Tries every core on one batch and a batch on each core, with batches of several sizes."""
    setups: dict[str, Callable[[], list[str]]] = {}
    for workers in sorted({1, THREADS}):
        threads = {"inter_threads": workers, "intra_threads": THREADS // workers}
        model = ctranslate2.models.Whisper(converted(), compute_type=compute_type, **threads)
        for batch in sorted({1, 4, max(CLIENTS // workers, 1)}):
            setups[f"batches of {batch}, {workers} at a time"] = partial(with_ctranslate2, model, batch)
    name = min(setups, key=lambda name: timed(setups[name]))
    return name, setups[name]


@functools.cache
def exact_texts() -> list[str]:
    return with_ctranslate2(ctranslate2.models.Whisper(converted(), compute_type="float32", intra_threads=THREADS), 4)


def share_of_exact(texts: list[str]) -> float:
    """Each recording is matched alone, since they repeat one another's sentences."""
    pairs = zip(texts, exact_texts(), strict=True)
    return statistics.mean(difflib.SequenceMatcher(None, text.split(), exact.split()).ratio() for text, exact in pairs)


def race(dtype: str, compute_type: str, targets: Targets) -> None:
    torch.set_num_threads(1)  # The extractor's idle threads would spin on the peer's cores.
    seconds = sum(len(samples_of(file)) for file in recordings()) / RATE
    setup, peer = fastest_setup(compute_type)
    texts: list[list[str]] = [[], []]

    def rate(side: int, transcribe: Callable[[], list[str]]) -> float:
        def keep() -> None:
            texts[side] = transcribe()

        return seconds / timed(keep)

    with ortserve(f"m={checkpoint(MODEL)}", f"--dtype={dtype}") as server:
        ours, theirs = interleaved([partial(rate, 0, partial(with_ortserve, server)), partial(rate, 1, peer)], ROUNDS)
    measure = f"whisper-tiny {dtype}, {CLIENTS} clients"
    targets.ratio(
        f"{measure}: CTranslate2", ours, theirs, "seconds of speech a second", 1, f", at its best with {setup}"
    )
    own, other = map(share_of_exact, texts)
    exact = dtype == "fp32"
    targets.row(
        f"{measure}: words in common with CTranslate2's fp32",
        f"{own:.1%}" + ("" if exact else f", and {other:.1%} for its own int8"),
        "99%" if exact else "",
        required=own >= 0.99 or not exact,
    )


if __name__ == "__main__":
    Targets.run("speech", {"fp32": partial(race, "fp32", "float32"), "int8": partial(race, "int8", "int8_float32")})
