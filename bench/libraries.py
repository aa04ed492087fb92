"""Runs a peer that is a library, in a process of its own so that its threads and memory end with it.

libraries.py openvino|onnxruntime FOLDER OPTIONS answers each line of JSON on its input with another.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

# From prompts and a number of new tokens, to each prompt's tokens and their text.
Generate = Callable[[list[str], int], list[tuple[int, str]]]


def openvino(folder: str, batch_tokens: int = 0, reuse: bool = False, **properties: Any) -> Generate:
    import openvino_genai as genai

    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching = reuse
    if batch_tokens:
        scheduler.max_num_batched_tokens, scheduler.cache_size = batch_tokens, 1
    pipeline = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)
    tokenizer = pipeline.get_tokenizer()

    def generate(prompts: list[str], new_tokens: int) -> list[tuple[int, str]]:
        config = genai.GenerationConfig(max_new_tokens=new_tokens, ignore_eos=True)
        inputs = [tokenizer.encode(prompt).input_ids for prompt in prompts]
        outputs = [result.m_generation_ids[0] for result in pipeline.generate(inputs, [config] * len(inputs))]
        return [(len(ids), tokenizer.decode(ids)) for ids in outputs]

    return generate


def onnxruntime(folder: str, threads: int) -> Generate:
    """It has continuous batching only on CUDA, so the prompts go as one batch."""
    import onnxruntime_genai as genai

    config = genai.Config(folder)
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)

    def generate(prompts: list[str], new_tokens: int) -> list[tuple[int, str]]:
        inputs = tokenizer.encode_batch(prompts)
        width = inputs.shape()[1]
        length = width + new_tokens
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(batch_size=len(prompts), min_length=length, max_length=length)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(inputs)
        while not generator.is_done():
            generator.generate_next_token()
        outputs = [generator.get_sequence(row)[width:] for row in range(len(prompts))]
        return [(len(ids), tokenizer.decode(ids)) for ids in outputs]

    return generate


def main(library: str, folder: str, options: str) -> None:
    loaders: dict[str, Callable[..., Generate]] = {"openvino": openvino, "onnxruntime": onnxruntime}
    generate = loaders[library](folder, **json.loads(options))
    for line in sys.stdin:
        started = time.perf_counter()
        counts, texts = zip(*generate(*json.loads(line)), strict=True)
        print(
            json.dumps({"seconds": time.perf_counter() - started, "output_tokens": sum(counts), "texts": texts}),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
