"""Checks the memory that `ortserve pull` foretells against a server's real peak.

python3 bench/sizing.py [--write] [smol] [smol-int8] [gpt2] [t5] [e5]

--write also rewrites the table of sizes in docs/operations.md, which converts larger models.
"""

import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness import LARGE, MIB, SMOL, Server, Targets, binary, ortserve, post
from launch import ROOT

T5, E5 = "google/flan-t5-small", "intfloat/e5-small-v2"
TOLERANCE = 0.15
# Each vocabulary here has these ids, and none of them is special.
TOKEN_IDS = range(1000, 30000)
CLS, SEP = 101, 102
# So long a reply lets every caller's prompt be read before the first one ends.
REPLY_TOKENS = 32


@dataclass
class Case:
    model: str
    context: int
    callers: int
    dtype: str = "auto"

    def arguments(self) -> list[str]:
        limits = [f"--max-context={self.context}", f"--max-sequences={self.callers}"]
        return [f"m={self.model}", "--device=cpu", f"--dtype={self.dtype}", *limits]

    def pull(self) -> Any:
        printed = subprocess.check_output([binary(), "pull", "--json", "--log-level=warn", *self.arguments()])
        return json.loads(printed)

    def name(self) -> str:
        name = self.model.split("/")[1].removesuffix("-Instruct")
        return name if self.dtype == "auto" else f"{name}, {self.dtype}"


def fill(server: Server, model: dict[str, Any]) -> None:
    """Makes one call that takes all the tokens that the model allows."""
    longest, total = model["max_input_tokens"], model["max_total_tokens"]
    if model["task"] == "sentence-embeddings":
        text = [CLS, *random.choices(TOKEN_IDS, k=longest - 2), SEP]
        reply = post(f"{server.url}/v1/embeddings", {"model": "m", "input": text})
    else:
        has_encoder = total > longest + 1
        total -= has_encoder  # The decoder starts with a token of its own.
        prompt = random.choices(TOKEN_IDS, k=longest if has_encoder else total - REPLY_TOKENS)
        new = total - len(prompt)
        body = {"model": "m", "prompt": prompt, "max_tokens": new, "min_tokens": new, "temperature": 2}
        reply = post(f"{server.url}/v1/completions", body)
    if reply["usage"]["total_tokens"] != total:
        raise SystemExit(f"a call used {reply['usage']}, and was to fill {total} tokens")


def fill_together(server: Server, model: dict[str, Any], callers: int) -> None:
    generates, together = model["task"] != "sentence-embeddings", 0.0
    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(fill, server, model) for _ in range(callers)]
        while generates and not all(call.done() for call in calls):
            together = max(together, server.gauge("vllm:num_requests_running"))
            time.sleep(0.05)
        for call in calls:
            call.result()
    if generates and together != callers:
        raise SystemExit(f"only {together:.0f} of {callers} callers ran at once")


def check(case: Case, targets: Targets) -> None:
    foretold = case.pull()["cpu"]["peak_bytes"]
    with ortserve(*case.arguments()) as server:
        [model] = post(f"{server.url}/v2/repository/index", {"details": True})
        fill_together(server, model, case.callers)
        if model["task"] == "text-generation":  # Now beside the first round's prompts, which are kept.
            fill_together(server, model, case.callers)
        peak = server.peak_resident()
    error = foretold / peak - 1
    measure = f"{case.name()}, {case.callers} callers of {case.context:,} tokens"
    figure = f"{error:+z.0%} ({foretold / MIB:,.0f} MiB foretold, {peak / MIB:,.0f} measured)"
    targets.row(measure, figure, f"within {TOLERANCE:.0%}", required=abs(error) <= TOLERANCE)


def write_guide() -> None:
    cases = [
        Case(E5, 512, 16),
        Case(T5, 512, 16),
        *(Case(SMOL, 2048, callers) for callers in (1, 16)),
        *(Case(LARGE, 2048, callers, dtype) for dtype in ("auto", "int8") for callers in (1, 16)),
    ]
    rows = ["| Model | Context | Callers | Peak on a CPU | Peak on a GPU, unmeasured |", "|---|---|---|---|---|"]
    for case in cases:
        report = case.pull()
        peaks = " | ".join(f"{report[device]['peak_bytes'] / MIB / 1024:.2f} GiB" for device in ("cpu", "cuda"))
        rows.append(f"| {case.name()} | {case.context:,} | {case.callers} | {peaks} |")
    page, marker = ROOT / "docs" / "operations.md", "<!-- sizes -->"
    before, _, after = page.read_text().split(marker)
    page.write_text("\n".join([before + marker, *rows, marker + after]))


CASES = {
    "smol": Case(SMOL, 1024, 4),
    "smol-int8": Case(SMOL, 512, 8, "int8"),
    "gpt2": Case("distilbert/distilgpt2", 1024, 4),
    "t5": Case(T5, 256, 8),
    "e5": Case(E5, 512, 16),
}

if __name__ == "__main__":
    Targets.run("sizing", {name: partial(check, case) for name, case in CASES.items()}, write_guide)
