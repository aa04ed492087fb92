"""What the benchmarks share: servers, prompts and the load generator."""

import argparse
import contextlib
import fnmatch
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
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from launch import ROOT, build, fetch, free_ports, running

TOOLS = Path(os.environ.get("ORTSERVE_TOOLS_DIR") or Path.home() / ".cache" / "ortserve-tools")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# A small model soon repeats itself after a random prompt, which would flatter speculation.
NO_SPECULATION, NO_REUSE = "--speculate=off", "--prefix-cache-tokens=0"
PAGE = ROOT / "docs" / "performance.md"
COLUMNS = ["| Measure | Figure | Target | |", "|---|---|---|---|"]
THREADS = len(os.sched_getaffinity(0))
MIB = 1 << 20
SCRATCH = tempfile.TemporaryDirectory(prefix="ortserve-bench-")

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def hardware() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    sets = {"avx512_vnni": "AVX-512 and VNNI", "avx512bw": "AVX-512", "avx2": "AVX2"}
    widest = next((f" with {words}" for flag, words in sets.items() if flag in cpu.split()), "")
    return f"{THREADS} cores of {name[1] if name else platform.machine()}{widest}"


@functools.cache
def binary() -> str:
    return str(build(Path(SCRATCH.name) / "ortserve"))


def opened(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    return urllib.request.urlopen(request, timeout=600)


def post(url: str, body: dict[str, Any]) -> Any:
    with opened(url, body) as reply:
        return json.load(reply)


@functools.cache
def checkpoint(model: str) -> Path:
    from huggingface_hub import snapshot_download

    files = ["*.json", "model.safetensors", "*.txt", "*.model"]
    return Path(snapshot_download(model, allow_patterns=files, ignore_patterns="*/*"))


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


def interleaved(rates: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """The median of each, measured in turns since a machine's speed drifts."""
    return medians([rate() for rate in rates] for _ in range(rounds))


def exactly(texts: list[str], new_tokens: int) -> list[dict[str, Any]]:
    """Requests that each generate this many tokens, no fewer."""
    parameters = {"max_new_tokens": new_tokens, "min_new_tokens": new_tokens, "return_full_text": False}
    return [{"text": text, "parameters": parameters} for text in texts]


def rewrite(table: str, rows: list[str], keep_others: bool) -> None:
    """Puts rows in a table of the page, in place of those of the same measures. Each machine has its own heading."""
    marker, here = f"<!-- {table} -->", f"On {hardware()}:"
    before, old, after = PAGE.read_text().split(marker)
    measures, heading = {}, here
    for line in [*(old.splitlines() if keep_others else []), here, *rows]:
        if line.startswith("On "):
            heading = line
        elif line and line not in COLUMNS:
            measures[line.split(" | ")[0]] = heading, line
    machines: dict[str, list[str]] = {}
    for heading, line in measures.values():
        machines.setdefault(heading, [heading, "", *COLUMNS]).append(line)
    text = "\n\n".join("\n".join(lines) for lines in machines.values())
    PAGE.write_text("\n".join([before + marker, text, marker + after]))


class Targets:
    """A table of figures, each beside its target."""

    def __init__(self) -> None:
        self.failures: list[str] = []
        self.rows: list[str] = []
        print(f"On {hardware()}:", "", *COLUMNS, sep="\n", flush=True)

    def row(self, measure: str, figure: str, target: str, met: bool = True, required: bool = True) -> None:
        """Speed follows the machine, so `met` is only shown. `required` is for right answers and bounds on memory."""
        if not required:
            self.failures.append(f"{measure}: {figure}")
        met = met and required
        self.rows.append(f"| {measure} | {figure} | {target} | {target and ('met' if met else 'missed')} |")
        print(self.rows[-1], flush=True)

    def ratio(self, measure: str, ours: float, theirs: float, unit: str, reach: float | None, note: str = "") -> None:
        digits = 1 if theirs < 100 else 0
        figure = f"{ours / theirs:.2f} times ({ours:,.{digits}f} against {theirs:,.{digits}f} {unit}){note}"
        self.row(measure, figure, f"{reach:g} times" if reach else "", ours >= (reach or 0) * theirs)

    @classmethod
    def run(
        cls,
        table: str,
        checks: Mapping[str, Callable[["Targets"], None]],
        on_write: Callable[[], None] | None = None,
    ) -> None:
        """Runs the checks that the command line names."""
        parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
        parser.add_argument("--write", action="store_true", help="rewrite their rows in docs/performance.md")
        parser.add_argument("checks", nargs="*", default=["*"], help=f"{', '.join(checks)}; * matches any text")
        arguments = parser.parse_args()
        names: list[str] = []
        for pattern in arguments.checks:
            names += fnmatch.filter(checks, pattern) or parser.error(f"{pattern} is none of {', '.join(checks)}")
        targets = cls()
        for done, name in enumerate(names, 1):
            checks[name](targets)
            if arguments.write:
                rewrite(table, targets.rows, keep_others=set(names[:done]) != set(checks))
        if arguments.write and on_write:
            on_write()
        if targets.failures:
            raise SystemExit("\n".join(["Failed:", *targets.failures]))
