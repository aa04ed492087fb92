"""Measures what speculation gains when a reply copies its prompt, and what it costs when it does not.

"$(.ci/python reference)" bench/speculation.py [--write] [copy] [greedy] [sampled]
"""

import math
import statistics
import time
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import islice
from typing import Any

import transformers
from accuracy import passages
from chats import chats
from harness import NO_REUSE, NO_SPECULATION, SMOL, Server, Targets, ortserve, post

TOKENIZER = transformers.AutoTokenizer.from_pretrained(SMOL)


@dataclass
class Comparison:
    gain: float
    error: float
    texts: list[str]
    same: bool

    def __str__(self) -> str:
        texts = "the same texts" if self.same else "other texts"
        return f"{self.gain:.3f} ± {self.error:.3f} times the rate, over {len(self.texts)} prompts; {texts}"


def complete(server: Server, body: dict[str, Any]) -> tuple[float, str]:
    started = time.perf_counter()
    reply = post(f"{server.url}/v1/completions", body | {"model": "m"})
    return time.perf_counter() - started, reply["choices"][0]["text"]


def compare(prompts: list[str], **parameters: Any) -> Comparison:
    """Each prompt goes to both servers, which take turns at being first. The gain is the geometric mean."""
    start = partial(ortserve, f"m={SMOL}", NO_REUSE)
    with start() as drafting, start(NO_SPECULATION) as plain:
        pairs = []
        for seed, prompt in enumerate([prompts[0], *prompts]):
            turn = 1 if seed % 2 else -1
            body = parameters | {"prompt": prompt, "seed": seed}
            pairs.append([complete(server, body) for server in [drafting, plain][::turn]][::turn])
    del pairs[0]  # It warms the servers.
    logs = [math.log(without / seconds) for (seconds, _), (without, _) in pairs]
    gain = math.exp(statistics.mean(logs))
    error = gain * statistics.stdev(logs) / math.sqrt(len(logs))
    texts = [text for (_, text), _ in pairs]
    return Comparison(gain, error, texts, texts == [text for _, (_, text) in pairs])


def copied_share(reply: str, passage: str) -> float:
    words = reply.split()
    runs = SequenceMatcher(None, words, passage.split(), autojunk=False).get_matching_blocks()
    return sum(run.size for run in runs) / len(words)


def copy(targets: Targets) -> None:
    texts = passages(6, 120)
    # So small a model copies poorly when it is told to, but goes on with a copy that has begun.
    result = compare([f"{text}\n\n{' '.join(text.split()[:8])}" for text in texts], max_tokens=128, temperature=0)
    figure = f"{result}, with {statistics.mean(map(copied_share, result.texts, texts)):.0%} of their words copied"
    targets.row("Copying a passage of 120 words", figure, "2 times", result.gain >= 2, required=result.same)


def chat(name: str, temperature: float, targets: Targets) -> None:
    result = compare(list(islice(chats(TOKENIZER), 32)), max_tokens=64, temperature=temperature)
    targets.row(f"Chat, {name}", str(result), "0.98 times", result.gain >= 0.98, required=result.same)


if __name__ == "__main__":
    chat_checks = {"greedy": partial(chat, "greedy", 0), "sampled": partial(chat, "sampled at temperature 0.8", 0.8)}
    Targets.run("speculation", {"copy": copy, **chat_checks})
