"""Gives ortserve and its peers one face: each is started, checked, and then timed on prompts sent together."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Server


@dataclass
class Contender:
    name: str
    # Takes prompts and a number of new tokens, and answers as `ortserve bench --json` does.
    generate: Callable[[list[str], int], dict[str, Any]]

    def __post_init__(self) -> None:
        [text] = self.generate(["The capital of Italy is Rome. The capital of France is"], 4)["texts"]
        if "Paris" not in text:
            raise SystemExit(f"{self.name} takes the capital of France to be {text!r}")

    def seconds(self, prompts: list[str], new_tokens: int) -> float:
        report = self.generate(prompts, new_tokens)
        if report["output_tokens"] != new_tokens * len(prompts):
            raise SystemExit(f"{self.name} gave {report['output_tokens']} tokens for {len(prompts)} times {new_tokens}")
        return float(report["seconds"])


@contextlib.contextmanager
def served(name: str, start: AbstractContextManager[Server]) -> Iterator[Contender]:
    """Streams from /v1/completions, with a client for each prompt."""
    with start as server:

        def generate(prompts: list[str], new_tokens: int) -> dict[str, Any]:
            parameters = {"max_new_tokens": new_tokens, "ignore_eos": True}
            work = [{"text": text, "parameters": parameters} for text in prompts]
            return server.bench("m", work, "--api=openai", f"--clients={len(work)}", "--warm-up=0")

        yield Contender(name, generate)


@contextlib.contextmanager
def library(name: str, loader: str, folder: Path, **options: Any) -> Iterator[Contender]:
    """Calls a loader of libraries.py. It pays for no HTTP and no streaming."""
    command = [sys.executable, str(Path(__file__).with_name("libraries.py")), loader, str(folder), json.dumps(options)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def generate(prompts: list[str], new_tokens: int) -> dict[str, Any]:
            assert process.stdin and process.stdout
            print(json.dumps([prompts, new_tokens]), file=process.stdin, flush=True)
            return dict(json.loads(process.stdout.readline() or sys.exit(f"{name} has ended")))

        try:
            yield Contender(name, generate)
        finally:
            process.kill()
