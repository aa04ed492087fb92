"""Measures ortserve's defaults beside each peer as people run it: with its defaults, on 4-bit weights.

"$(.ci/python peers)" bench/defaults.py [--write] [one] [many]
"""

from contextlib import ExitStack
from functools import partial
from itertools import islice

import peer_files
import servers
import transformers
from chats import chats
from contenders import Contender, library, served
from harness import SMOL, THREADS, Targets, medians, ortserve

ROUNDS, TOKENS_OUT = 3, 64


def rate(side: Contender, batches: list[list[str]]) -> float:
    return TOKENS_OUT * sum(map(len, batches)) / sum(side.seconds(batch, TOKENS_OUT) for batch in batches)


def compare(clients: int, repeats: int, targets: Targets) -> None:
    questions = chats(transformers.AutoTokenizer.from_pretrained(SMOL))
    starts = [
        served("ortserve", ortserve(f"m={SMOL}")),
        served("ortserve", ortserve(f"m={SMOL}", "--dtype=int4")),
        served("llama.cpp Q4_K_M", servers.llama_cpp(peer_files.gguf(SMOL, "Q4_K_M"))),
        library("OpenVINO int4", "openvino", peer_files.openvino(SMOL, "int4"), reuse=True),
        library("onnxruntime-genai int4", "onnxruntime", peer_files.onnxruntime(SMOL, "int4"), threads=THREADS),
    ]
    with ExitStack() as stack:
        sides = [stack.enter_context(start) for start in starts]
        rounds = [[list(islice(questions, clients)) for _ in range(repeats)] for _ in range(ROUNDS)]
        ours, in_int4, *theirs = medians([rate(side, batches) for side in sides] for batches in rounds)
    for peer, figure in zip(sides[2:], theirs, strict=True):
        measure = f"{clients} client{'s' * (clients > 1)}: {peer.name}"
        targets.ratio(measure, ours, figure, "tokens/s", None, f"; {in_int4 / figure:.2f} times with `--dtype int4`")


if __name__ == "__main__":
    Targets.run("defaults", {"one": partial(compare, 1, 3), "many": partial(compare, 16, 1)})
