"""Races a mixture of experts against a dense model of its active size, with random weights.

"$(.ci/python reference)" bench/experts.py [--write] [auto|int8|int4]
"""

from functools import partial

import shapes
from harness import NO_REUSE, NO_SPECULATION, Server, Targets, exactly, interleaved, ortserve, prompts
from shapes import Shape, decoder

ROUNDS = 3
# Two of Qwen3-30B-A3B's layers. The dense model's gated units are as wide as a token's eight experts.
LAYERS = decoder(2048, 8 * 768, 2, 32, 4, 49152) | {"head_dim": 128}
EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": True}
SHAPES = [Shape("The mixture", "qwen3_moe", LAYERS | EXPERTS), Shape("The dense model", "qwen3", LAYERS)]
# Each has its clients, and their tokens in and out.
LOADS = {"decoding for 1 client": (1, 4, 48), "decoding for 16 clients": (16, 4, 16), "a prompt of 512": (1, 512, 1)}


def rate(server: Server, clients: int, tokens_in: int, tokens_out: int) -> float:
    work = exactly(prompts(shapes.tokenizer(), [tokens_in] * clients), tokens_out)
    report = server.bench("m", work, f"--clients={clients}", "--warm-up=0")
    return float(clients * max(tokens_in, tokens_out) / report["seconds"])


def race(dtype: str, targets: Targets) -> None:
    flags = [f"--dtype={dtype}", "--device=cpu", NO_SPECULATION, NO_REUSE]
    mixture, dense = (ortserve(f"m={shapes.checkpoint(shape)}", *flags) for shape in SHAPES)
    with mixture as ours, dense as theirs:
        for name, load in LOADS.items():
            our_rate, their_rate = interleaved([partial(rate, server, *load) for server in (ours, theirs)], ROUNDS)
            targets.ratio(f"`{dtype}`, {name}", our_rate, their_rate, "tokens/s", None)


if __name__ == "__main__":
    Targets.run("experts", {dtype: partial(race, dtype) for dtype in ("auto", "int8", "int4")})
