"""Loads a server through `ortserve bench`. Python's threads could not keep up with 128 streams from a GPU."""

import json
import os
import subprocess
import time
from dataclasses import dataclass

from .job import Failure, Job, Result, Setup
from .server import NAME, environment
from .words import Tokens, draw, text_of

CLIENTS = (1, 16, 128)
PROMPT_TOKENS = 128


def new_tokens(setup: Setup) -> int:
    return 8 if setup.tiny else 128


def prompts(job: Job, count: int, seed: object) -> list[Tokens]:
    """All differ, so no cache helps. The tokenizer adds two tokens."""
    assert job.model
    return [draw(job.model, PROMPT_TOKENS - 2, (seed, index)) for index in range(count)]


@dataclass(frozen=True)
class Speed:
    clients: int
    # All clients' new tokens over the whole time, that of reading the prompts included.
    tokens_a_second: float
    first_token_ms: float
    between_tokens_ms: float
    note: str = ""

    def result(self, server: str) -> Result:
        figures = {
            "server": server,
            "clients": self.clients,
            "tokens/s": self.tokens_a_second,
            "first token, ms": self.first_token_ms,
            "between tokens, ms": self.between_tokens_ms,
        }
        return Result(
            f"{server} at {self.clients}", "note", f"{self.tokens_a_second:.0f} tokens a second. {self.note}", figures
        )


def drive(setup: Setup, job: Job, address: str, clients: int, requests: int, tokens: int) -> Speed:
    file = setup.models / f"{job.name}.prompts"
    file.write_text("\n".join(map(text_of, prompts(job, requests, (clients, requests)))))
    command = [str(setup.programs / "ortserve"), "bench", NAME, "--api=openai", f"--url=http://{address}", "--json"]
    command += [f"--clients={clients}", f"--requests={requests}", f"--prompts={file}", f"--output-tokens={tokens}"]
    # A token with no text would not be timed.
    command += ["--warm-up=0", "-p", "ignore_eos=true", "-p", "skip_special_tokens=false"]
    before, started = os.times(), time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, env=environment(setup))
    cores = (sum(os.times()[2:4]) - sum(before[2:4])) / (time.monotonic() - started)
    if done.returncode:
        raise Failure(f"At {clients} clients: {done.stderr.strip()}")
    report = json.loads(done.stdout)
    if report["output_tokens"] != requests * tokens:
        raise Failure(f"{requests} requests for {tokens} tokens gave {report['output_tokens']}.")
    first = report["first_token_ms"]["p50"]
    # Tokens may arrive several at once, so the median gap would flatter.
    between = (report["latency_ms"]["p50"] - first) / (tokens - 1)
    return Speed(clients, report["output_tokens_per_second"], first, between, f"The clients took {cores:.1f} cores.")


def measure(setup: Setup, job: Job, address: str, clients: int) -> Speed:
    # The first round grows the cache and captures the graphs.
    drive(setup, job, address, clients, clients, new_tokens(setup))
    return drive(setup, job, address, clients, max(3, 2 * clients), new_tokens(setup))
