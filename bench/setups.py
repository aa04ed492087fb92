"""Each peer's set-ups for a width of weights and a load, and the trials that find the fastest."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import peer_files
import servers
import transformers
from contenders import Contender, library, served
from harness import LARGE, SMOL, THREADS, hardware, prompts

TOKENIZER = transformers.AutoTokenizer.from_pretrained(SMOL)
TRIALS = peer_files.CONVERTED / "trials.json"


@dataclass(frozen=True)
class Load:
    name: str
    model: str
    clients: int
    tokens_in: int
    tokens_out: int
    repeats: int = 1

    @property
    def tokens(self) -> int:
        """Those that a rate counts."""
        return self.clients * (self.tokens_out if self.tokens_out > 1 else self.tokens_in)

    def rate(self, contender: Contender) -> float:
        batches = [prompts(TOKENIZER, [self.tokens_in] * self.clients) for _ in range(self.repeats)]
        return self.repeats * self.tokens / sum(contender.seconds(batch, self.tokens_out) for batch in batches)


LOADS = {
    "one": Load("1 client", SMOL, 1, 128, 64, repeats=2),
    "many": Load("16 clients", SMOL, 16, 128, 64),
    "prompt": Load("a 2,000-token prompt", SMOL, 1, 2000, 1),
    "large": Load("1 client of SmolLM2-1.7B", LARGE, 1, 128, 64),
}


@dataclass(frozen=True)
class Setup:
    peer: str
    precision: str
    starter: Callable[[str, str, Load], AbstractContextManager[Contender]]

    @property
    def name(self) -> str:
        return f"{self.peer} {self.precision}"

    def start(self, load: Load) -> AbstractContextManager[Contender]:
        return self.starter(self.name, self.precision, load)


def llama_cpp(name: str, precision: str, load: Load) -> AbstractContextManager[Contender]:
    flags = servers.llama_cpp_flags(load.clients, load.tokens_in + load.tokens_out)
    return served(name, servers.llama_cpp(peer_files.gguf(load.model, precision), *flags))


def openvino(name: str, precision: str, load: Load) -> AbstractContextManager[Contender]:
    """Its paged pipeline and 8-bit cache are faster than its stateful one and a wider cache, even for one client."""
    options: dict[str, Any] = {"batch_tokens": 2048, "INFERENCE_NUM_THREADS": THREADS}
    if precision == "fp16":
        options["INFERENCE_PRECISION_HINT"] = "f32"
    return library(name, "openvino", peer_files.openvino(load.model, precision), **options)


def onnxruntime(name: str, precision: str, load: Load) -> AbstractContextManager[Contender]:
    return library(name, "onnxruntime", peer_files.onnxruntime(load.model, precision), threads=THREADS)


def setups(bits: int) -> Iterator[Setup]:
    for precision in {16: ["f16", "bf16"], 8: ["q8_0"], 4: ["Q4_K_M"]}[bits]:
        yield Setup("llama.cpp", precision, llama_cpp)
    yield Setup("OpenVINO", {16: "fp16", 8: "int8", 4: "int4"}[bits], openvino)
    # It has no 16-bit products for the CPU.
    yield Setup("onnxruntime-genai", {16: "fp32", 8: "int8", 4: "int4"}[bits], onnxruntime)


def trial(setup: Setup, load: Load) -> float:
    """Trials are kept, since they take longer than the race. Delete their file to take them again."""
    kept: dict[str, float] = json.loads(TRIALS.read_text()) if TRIALS.exists() else {}
    key = f"{hardware()}; {load.name}; {setup.name}"
    if key not in kept:
        with setup.start(load) as peer:
            kept[key] = load.rate(peer)
        TRIALS.write_text(json.dumps(kept, indent=1))
    return kept[key]


def trials(bits: int, load: Load) -> dict[Setup, float]:
    """Fastest first. With the large model, each peer tries only what served it best with the small one."""
    entered = list(setups(bits))
    if load.model == LARGE:
        best = {setup.peer: setup for setup in reversed(trials(bits, LOADS["one"]))}
        entered = [setup for setup in best.values() if setup.precision != "fp32"]
    rates: dict[Setup, float] = {}
    for setup in entered:
        rates[setup] = trial(setup, load)
        print(f"  trial, {load.name}: {setup.name}: {rates[setup]:.1f} tokens/s", file=sys.stderr)
    return dict(sorted(rates.items(), key=lambda entry: -entry[1]))


def finalists(bits: int, load: Load) -> list[Setup]:
    """The fastest, and the next if one trial cannot tell them apart. The shortest load can afford them all."""
    if load == LOADS["one"]:
        return list(setups(bits))
    (first, best), (second, rate), *_ = trials(bits, load).items()
    return [first, second] if rate > 0.9 * best else [first]
