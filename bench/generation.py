"""Measures generation against transformers.generate, and the memory that it takes.

"$(.ci/python reference)" bench/generation.py [--write] [speed] [resident] [memory] [context]
"""

import os
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import (
    LARGE,
    MIB,
    NO_REUSE,
    NO_SPECULATION,
    SCRATCH,
    SMOL,
    THREADS,
    Server,
    Targets,
    checkpoint,
    exactly,
    medians,
    ortserve,
    prompts,
)
from limits import Reading

TOKENS_IN, TOKENS_OUT, ROUNDS = 128, 64, 5
TOKENIZER = transformers.AutoTokenizer.from_pretrained(SMOL)
# The servers read this variable too.
DEVICE = os.environ.setdefault("ORTSERVE_DEVICE", "cpu")


def transformers_rate(model: Any, texts: list[str]) -> float:
    started, produced = time.perf_counter(), 0
    for text in texts:
        inputs = TOKENIZER(text, return_tensors="pt").to(model.device)
        with torch.inference_mode():
            ids = model.generate(**inputs, max_new_tokens=TOKENS_OUT, min_new_tokens=TOKENS_OUT, pad_token_id=0)
        TOKENIZER.decode(ids[0])
        produced += ids.shape[1] - inputs.input_ids.shape[1]
    return produced / (time.perf_counter() - started)


def speed(targets: Targets) -> None:
    torch.set_num_threads(THREADS)
    dtype = torch.float32 if DEVICE == "cpu" else torch.float16
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=dtype).to(DEVICE)
    transformers_rate(model, prompts(TOKENIZER, [TOKENS_IN]))
    with ortserve(f"m={SMOL}", NO_SPECULATION) as server:

        def rate(clients: int, requests: int) -> float:
            work = exactly(prompts(TOKENIZER, [TOKENS_IN] * requests), TOKENS_OUT)
            return float(server.bench("m", work, f"--clients={clients}")["output_tokens_per_second"])

        rounds = [
            (transformers_rate(model, prompts(TOKENIZER, [TOKENS_IN] * 2)), rate(1, 4), rate(16, 32))
            for _ in range(ROUNDS)
        ]
    theirs, one, many = medians(rounds)
    figure = f"{one / theirs:.2f} times ({one:.1f} against {theirs:.1f} tokens/s)"
    targets.row("One client, against `transformers.generate`", figure, "1.8 times", one >= 1.8 * theirs)
    targets.row("16 clients, against one", f"{many / one:.2f} times ({many:.0f} tokens/s)", "3 times", many >= 3 * one)


def watch(server: Server, work: list[dict[str, Any]], gauge: str) -> list[tuple[int, float]]:
    """Samples resident memory and a gauge while 16 clients send the work."""
    samples = []
    with ThreadPoolExecutor() as pool:
        run = pool.submit(server.bench, "m", work, "--clients=16", "--warm-up=0")
        while not run.done():
            samples.append((server.resident(), server.gauge(gauge)))
            time.sleep(0.25)
        run.result()
    return samples


def file_bytes(model: str) -> int:
    return (checkpoint(model) / "model.safetensors").stat().st_size


def resident(targets: Targets) -> None:
    for model in (SMOL, LARGE):
        start = partial(ortserve, f"m={model}", NO_REUSE)
        with start():
            pass  # The first start may convert the model.
        with start() as server:
            server.bench("m", exactly(prompts(TOKENIZER, [TOKENS_IN]), TOKENS_OUT), "--warm-up=0")
            held, allocated = server.resident(), server.gauge("ortserve_kv_cache_bytes")
            cache = min((TOKENS_IN + TOKENS_OUT) * Reading(server).cache_per_token, allocated)
        ratio = (held - cache) / file_bytes(model)
        figure = f"{ratio:.2f} times ({held / MIB:.0f} MiB, of which {cache / MIB:.0f} is cache)"
        name = model.split("/")[1].removesuffix("-Instruct")
        measure = f"Resident memory less the cache, against {name}'s bf16 file"
        # The program's own code is a sixth of the small model's file, so only the large one shows a leak.
        targets.row(measure, figure, "1.25 times", ratio < 1.25, required=ratio < 1.25 or model == SMOL)


def memory(targets: Targets) -> None:
    sizes = [(random.choice([4, 16, 32, 64, 128, 300]), random.choice([1, 8, 24, 48])) for _ in range(1000)]
    texts = prompts(TOKENIZER, [prompt for prompt, _ in sizes])
    work = [exactly([text], new)[0] for text, (_, new) in zip(texts, sizes, strict=True)]
    with ortserve(f"m={SMOL}") as server:
        samples = watch(server, work, "ortserve_prefix_cache_bytes")
        token_bytes = Reading(server).cache_per_token
    fifth = len(samples) // 5
    # In use are the kept prompts and the live tokens, not the room allocated around them.
    mean_length = sum((prompt + new / 2) * new for prompt, new in sizes) / sum(new for _, new in sizes)
    live = 16 * mean_length * token_bytes
    held, kept = medians(samples[fifth:])
    ratio = (held - kept - live) / file_bytes(SMOL)
    figure = f"{ratio:.2f} times the file ({held / MIB:.0f} MiB, of which {(kept + live) / MIB:.0f} is cache)"
    targets.row(
        "Resident memory less the cache in use, with 16 mixed clients", figure, "1.6 times", required=ratio < 1.6
    )
    early, late = (statistics.median(r for r, _ in part) for part in (samples[fifth : 2 * fifth], samples[-fifth:]))
    figure = f"{early / MIB:.0f} MiB in the second fifth, {late / MIB:.0f} MiB in the last"
    targets.row("Resident memory over 1,000 mixed requests", figure, "flat", required=late < 1.05 * early)


def write_billion(folder: Path) -> None:
    """Random weights in the shape of Llama 3.2 1B, in shards."""
    scaling = {
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    }
    config = transformers.AutoConfig.for_model(
        "llama",
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=131072,
        rope_theta=500000.0,
        rope_scaling=scaling | {"rope_type": "llama3"},
        tie_word_embeddings=True,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="1GB")
    TOKENIZER.save_pretrained(folder)


def context(targets: Targets) -> None:
    folder = Path(SCRATCH.name) / "billion"
    write_billion(folder)
    with ortserve(f"m={folder}", f"--cache-dir={folder}-cache") as server:
        cache = max(
            cache for _, cache in watch(server, exactly(prompts(TOKENIZER, [32] * 16), 32), "ortserve_kv_cache_bytes")
        )
    measure = "Cache for 16 short requests; 1.2 billion weights, 131,072 positions"
    targets.row(measure, f"{cache / MIB:.0f} MiB", "under 1 GiB", required=0 < cache < 1024 * MIB)


if __name__ == "__main__":
    Targets.run("generation", {"speed": speed, "resident": resident, "memory": memory, "context": context})
