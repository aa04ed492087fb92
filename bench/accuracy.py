"""Measures what int8 and int4 lose against fp32, on Newton's Opticks as Go ships it.

python3 bench/accuracy.py [--write] [decoders] [seq2seq] [embedders]
"""

import math
import subprocess
from pathlib import Path

from harness import SMOL, Targets, ortserve, post

DECODERS = [SMOL, "distilbert/distilgpt2"]
SEQ2SEQ = "google/flan-t5-small"
EMBEDDERS = ["intfloat/e5-small-v2", "sentence-transformers/all-MiniLM-L6-v2"]


def passages(count: int, words: int) -> list[str]:
    """Evenly spaced through the book."""
    root = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    book = Path(root, "src/testdata/Isaac.Newton-Opticks.txt").read_text().split()
    return [" ".join(book[start : start + words]) for start in range(1000, len(book), len(book) // count)][:count]


def perplexity(model: str, dtype: str) -> float:
    logprobs = []
    with ortserve(model, "--dtype", dtype) as server:
        for text in passages(16, 380):
            parameters = {"max_new_tokens": 1, "decoder_input_details": True}
            reply = post(f"{server.url}/generate", {"inputs": text, "parameters": parameters})
            logprobs += [token["logprob"] for token in reply["details"]["prefill"][1:]]
    return math.exp(-sum(logprobs) / len(logprobs))


def first_tokens(dtype: str) -> list[str]:
    with ortserve(SEQ2SEQ, "--dtype", dtype) as server:
        bodies = [{"inputs": f"summarize: {text}", "parameters": {"max_new_tokens": 1}} for text in passages(100, 40)]
        return [post(f"{server.url}/generate", body)["generated_text"] for body in bodies]


def embeddings(model: str, dtype: str) -> list[list[float]]:
    with ortserve(model, "--dtype", dtype) as server:
        vectors: list[list[float]] = post(f"{server.url}/embed", {"inputs": passages(40, 8) + passages(40, 90)})
    return vectors


def decoders(targets: Targets) -> None:
    for model in DECODERS:
        full = perplexity(model, "fp32")
        for dtype, bound in [("int8", 0.01), ("int4", 0.08)]:
            loss = perplexity(model, dtype) / full - 1
            figure = f"{loss:+.1%} on {full:.2f}"
            measure = f"{Path(model).name}, {dtype}: perplexity"
            targets.row(measure, figure, f"within {bound:.0%}", required=loss <= bound)


def seq2seq(targets: Targets) -> None:
    exact = first_tokens("fp32")
    for dtype in ["int8", "int4"]:
        same = sum(a == b for a, b in zip(exact, first_tokens(dtype), strict=True))
        targets.row(f"{Path(SEQ2SEQ).name}, {dtype}: a summary's first token", f"{same} of {len(exact)} the same", "")


def embedders(targets: Targets) -> None:
    for model in EMBEDDERS:
        exact = embeddings(model, "fp32")
        for dtype, target in [("int8", 0.99), ("int4", 0)]:
            pairs = zip(exact, embeddings(model, dtype), strict=True)
            least = min(sum(x * y for x, y in zip(a, b, strict=True)) for a, b in pairs)
            measure = f"{Path(model).name}, {dtype}: least cosine"
            targets.row(measure, f"{least:.4f}", str(target or ""), required=least >= target)


if __name__ == "__main__":
    Targets.run("accuracy", {"decoders": decoders, "seq2seq": seq2seq, "embedders": embedders})
