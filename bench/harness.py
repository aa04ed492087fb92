"""What the benchmarks share: servers, prompts and the load generator."""

import argparse
import contextlib
import functools
import json
import os
import platform
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from launch import ROOT, build, fetch, free_ports, running

TOOLS = Path(os.environ.get("ORTSERVE_TOOLS_DIR") or Path.home() / ".cache" / "ortserve-tools")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THREADS = len(os.sched_getaffinity(0))
MIB = 1 << 20
SCRATCH = tempfile.TemporaryDirectory(prefix="ortserve-bench-")


def hardware() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{THREADS} cores of {name[1] if name else platform.machine()}"


@functools.cache
def binary() -> str:
    return str(build(Path(SCRATCH.name) / "ortserve"))


def post(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=600) as reply:
        return json.load(reply)


def smol_shape() -> Any:
    """The model's layers, without its weights."""
    import torch
    import transformers

    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(SMOL))


def prompts(tokenizer: Any, lengths: list[int]) -> list[str]:
    """Texts of exactly these many tokens, which differ from their first word on."""
    words = sorted(word[1:] for word in tokenizer.get_vocab() if re.fullmatch(r"[Ġ▁][a-z]{3,8}", word))
    words = words or sorted(word for word in tokenizer.get_vocab() if re.fullmatch(r"[a-z]{3,8}", word))
    texts = []
    for length in lengths:
        ids = tokenizer(" " + " ".join(random.choices(words, k=length)), add_special_tokens=False).input_ids
        texts.append(tokenizer.decode(ids[:length]))
    return texts


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    url: str
    grpc: str = ""
    metrics: str = ""

    def bench(self, model: str, requests: list[dict[str, Any]], *flags: str) -> dict[str, Any]:
        """Runs `ortserve bench`, with one request for each prompt if there are any."""
        command = [binary(), "bench", model, "--url", self.url, "--json"]
        if requests:
            path = Path(SCRATCH.name) / f"prompts-{threading.get_ident()}.jsonl"
            path.write_text("\n".join(map(json.dumps, requests)))
            command += ["--prompts", str(path), "--requests", str(len(requests))]
        report: dict[str, Any] = json.loads(subprocess.check_output([*command, *flags]))
        return report

    def resident(self) -> int:
        """Bytes resident in the server and its children."""
        sizes = subprocess.check_output(["ps", "-o", "rss=", "-s", str(self.process.pid)])
        return 1024 * sum(map(int, sizes.split()))

    def peak_resident(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", status)[0])

    def gauge(self, name: str) -> float:
        return max(float(value) for value in re.findall(rf"^{name}\S* (\S+)$", fetch(self.metrics), re.MULTILINE))


@contextlib.contextmanager
def ortserve(*arguments: str) -> Iterator[Server]:
    http, grpc, metrics = free_ports(3)
    ports = [f"--http-port={http}", f"--grpc-port={grpc}", f"--metrics-port={metrics}"]
    url = f"http://127.0.0.1:{http}"
    with running([binary(), "serve", *ports, *arguments], lambda: fetch(f"{url}/v2/health/ready")) as process:
        yield Server(process, url, f"127.0.0.1:{grpc}", f"http://127.0.0.1:{metrics}/metrics")


def timed(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def medians(rows: Iterable[Iterable[float]]) -> list[float]:
    """Of each column."""
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def exactly(texts: list[str], new_tokens: int) -> list[dict[str, Any]]:
    """Requests that each generate this many tokens, no fewer."""
    parameters = {"max_new_tokens": new_tokens, "min_new_tokens": new_tokens, "return_full_text": False}
    return [{"text": text, "parameters": parameters} for text in texts]


def updated(table: str, lines: list[str]) -> list[str]:
    """The table's lines, with those of the same measures replaced. Both must be from one machine."""
    old = table.strip().splitlines()
    if old[0] != lines[0]:
        raise SystemExit(f'the table starts "{old[0]}"; run every part to replace it')
    return list({line.split(" | ")[0]: line for line in old + lines}.values())


class Targets:
    """A table of figures, each beside its target."""

    def __init__(self) -> None:
        self.failures: list[str] = []
        self.lines = [f"On {hardware()}:", "", "| Measure | Figure | Target | |", "|---|---|---|---|"]
        print(*self.lines, sep="\n", flush=True)

    def row(self, measure: str, figure: str, target: str, met: bool = True, required: bool = True) -> None:
        """Speed follows the machine, so `met` is only shown. `required` is for right answers and bounds on memory."""
        if not required:
            self.failures.append(f"{measure}: {figure}")
        met = met and required
        self.lines.append(f"| {measure} | {figure} | {target} | {target and ('met' if met else 'missed')} |")
        print(self.lines[-1], flush=True)

    @classmethod
    def run(
        cls,
        table: str,
        checks: Mapping[str, Callable[["Targets"], None]],
        on_write: Callable[[list[str]], None] | None = None,
    ) -> None:
        """Runs the checks that the command line names."""
        parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
        parser.add_argument("--write", action="store_true", help="rewrite the table in docs/performance.md")
        parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
        arguments, targets = parser.parse_args(), cls()
        for name in arguments.checks:
            checks[name](targets)
        if arguments.write:
            page, marker = ROOT / "docs" / "performance.md", f"<!-- {table} -->"
            before, old, after = page.read_text().split(marker)
            lines = targets.lines if set(arguments.checks) == set(checks) else updated(old, targets.lines)
            page.write_text("\n".join([before + marker, *lines, marker + after]))
            if on_write:
                on_write(lines)
        if targets.failures:
            raise SystemExit("\n".join(["Failed:", *targets.failures]))
