"""Races ortserve against llama.cpp on newer families, with random weights in the shapes of published models.

"$(.ci/python peers)" bench/families.py [--write] [{gemma3,qwen3.5,lfm2}-{16,8,4}]
"""

from contextlib import ExitStack
from functools import partial

import peer_files
import servers
import shapes
from harness import NO_REUSE, NO_SPECULATION, Server, Targets, interleaved, ortserve, prompts
from shapes import Shape

ROUNDS, TOKENS_IN, TOKENS_OUT = 3, 128, 64
REACH = {1: 1.0, 16: 1.3}
# Ours, and those of llama.cpp that are as wide.
PRECISIONS = {16: ("auto", ["f16", "bf16"]), 8: ("int8", ["q8_0"]), 4: ("int4", ["Q4_K_M"])}


def rate(server: Server, clients: int) -> float:
    parameters = {"max_new_tokens": TOKENS_OUT, "ignore_eos": True}
    work = [{"text": text, "parameters": parameters} for text in prompts(shapes.tokenizer(), [TOKENS_IN] * clients)]
    report = server.bench("m", work, "--api=openai", f"--clients={clients}", "--warm-up=0")
    if report["output_tokens"] != clients * TOKENS_OUT:
        raise SystemExit(f"{server.url} gave {report['output_tokens']} tokens for {clients} times {TOKENS_OUT}")
    return float(report["output_tokens"] / report["seconds"])


def race(shape: Shape, bits: int, targets: Targets) -> None:
    dtype, precisions = PRECISIONS[bits]
    folder = shapes.checkpoint(shape)
    files = [peer_files.gguf(shape.model_type, precision, folder, *shape.gguf_flags) for precision in precisions]
    with ortserve(f"m={folder}", f"--dtype={dtype}", "--device=cpu", NO_SPECULATION, NO_REUSE) as ours:
        for clients, reach in REACH.items():
            with ExitStack() as stack:
                flags = servers.llama_cpp_flags(clients, TOKENS_IN + TOKENS_OUT)
                theirs = [stack.enter_context(servers.llama_cpp(file, *flags)) for file in files]
                # One client's round also warms each server up.
                first = [rate(server, 1) for server in (ours, *theirs)]
                best = max(range(len(theirs)), key=lambda i: first[i + 1])
                our_rate, their_rate = interleaved([partial(rate, s, clients) for s in (ours, theirs[best])], ROUNDS)
            measure = f"{shape.name}, {bits}-bit weights, {clients} client{'s' * (clients > 1)}"
            targets.ratio(measure, our_rate, their_rate, "tokens/s", reach, f" over {precisions[best]}")


if __name__ == "__main__":
    checks = {
        f"{key}-{bits}": partial(race, shape, bits) for bits in PRECISIONS for key, shape in shapes.SHAPES.items()
    }
    Targets.run("families", checks)
