"""Records where a step's time goes, operator by operator."""

import gzip
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from . import load, speed
from .job import Failure, Job, Result, Setup
from .server import serving

# Enough that all of the crowd are decoding half way through, long after the last prompt was read.
NEW_TOKENS = 24
SHOWN = 12
CLIENTS = (max(load.CLIENTS), 1)


def record(setup: Setup, job: Job) -> Iterator[Result]:
    """ONNX Runtime times the host's calls, so each must wait for its kernels, and no graph may replay."""
    folder = setup.models / job.name
    flags = (*speed.FLAGS, f"--profile-dir={folder}", "--no-fast-paths=cuda_graphs")
    with serving(
        setup, job, speed.cache_of(setup), *flags, load_seconds=speed.LOAD_SECONDS, CUDA_LAUNCH_BLOCKING="1"
    ) as server:
        for clients in CLIENTS:
            load.drive(setup, job, server.http, clients, clients, NEW_TOKENS)
    files = sorted(folder.glob("*/*.json"), key=lambda file: file.stat().st_size)
    if not files:
        raise Failure("The server wrote no profile.")
    text = files[-1].read_bytes()
    (setup.logs / f"{job.name}.json.gz").write_bytes(gzip.compress(text))

    # The lone request took the last runs, one for each token. Before those, the crowd was decoding.
    runs = runs_in(json.loads(text))
    crowded, lone = runs[-NEW_TOKENS * 3 // 2], runs[-1]
    names = [name for name, _ in (crowded + lone).most_common(SHOWN)]
    rows = [[name, lone[name], crowded[name]] for name in names] + [["all", lone.total(), crowded.total()]]
    detail = "These are the microseconds of one decoding step, with no CUDA graph and a wait after every kernel."
    yield Result("profile", "note", detail, {"operators": [["operator", "one client", "128 clients"], *rows]})


def runs_in(events: list[dict[str, Any]]) -> list[Counter[str]]:
    """A run's event follows those of its nodes."""
    runs: list[Counter[str]] = [Counter()]
    for event in events:
        if event["cat"] == "Node":
            runs[-1][event["args"]["op_name"]] += event["dur"]
        elif event["name"] == "model_run":
            runs.append(Counter())
    return runs[:-1]
