"""Stage 3: the server's speed, against the memory's and against its targets."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from . import load
from .checkpoint import folder_of
from .generation import BARE, RIVALS, generate
from .job import Failure, Job, Result, Setup, verdict
from .judge import Judge
from .models import LARGE, Model
from .reference import Reference
from .server import command, environment, serving

SHARE_OF_BANDWIDTH = 0.7
GAIN_AT_128 = 30
# The targets are for these GPUs.
JUDGED = ("H100", "H200")
# Random weights may repeat themselves, and guessing such a text would flatter.
FLAGS = ("--speculate=off",)
LOAD_SECONDS = 600


def cache_of(setup: Setup) -> Path:
    return setup.models / "speed"


def prepare(setup: Setup, job: Job) -> Iterator[Result]:
    started = time.monotonic()
    arguments = command(setup, job, "pull", cache_of(setup))
    made = time.monotonic()
    if subprocess.run(arguments, stdin=subprocess.DEVNULL, env=environment(setup)).returncode:
        raise Failure("The model could not be converted.")
    yield Result(
        "prepared", "note", f"Making took {made - started:.0f} s, and converting {time.monotonic() - made:.0f} s."
    )


def measure(setup: Setup, job: Job) -> Iterator[Result]:
    assert job.model
    speeds = {}
    with serving(setup, job, cache_of(setup), *FLAGS, load_seconds=LOAD_SECONDS) as server:
        for clients in load.CLIENTS:
            speeds[clients] = load.measure(setup, job, server.http, clients)
            yield speeds[clients].result("ortserve")
        yield from targets(setup, job.model, speeds)
        prompts = load.prompts(job, max(load.CLIENTS), "check")
        alone = generate(server, "REST", prompts[:1], 32, **BARE) + generate(server, "gRPC", prompts[:2], 32, **RIVALS)
        crowded = generate(server, "REST", prompts, 32, **BARE)[::25]
        if setup.on_gpu:
            yield server.check_fast_paths()
    yield from server.ending
    # Speed counts only if the answers are right.
    judge = Judge(Reference(setup, job.model), {"few rows are right": alone, "128 rows are right": crowded})
    bound = judge.bound(job.dtype)
    yield from judge.results(bound)
    yield judge.planted_fault(job.dtype, bound)


def targets(setup: Setup, model: Model, speeds: dict[int, load.Speed]) -> Iterator[Result]:
    on_gpu = setup.on_gpu and setup.reference_device == "cuda"
    judged = (
        on_gpu
        and not setup.tiny
        and model.name == LARGE.name
        and any(name in torch.cuda.get_device_name() for name in JUDGED)
    )

    def target(check: str, met: bool, detail: str, goal: str) -> Result:
        return verdict(check, met, f"{detail} The target is {goal}.") if judged else Result(check, "note", detail)

    rate = 1000 / speeds[1].between_tokens_ms
    read = rate * bytes_a_step(setup, model)
    measured, stated = measured_bandwidth(setup.reference_device), stated_bandwidth() if on_gpu else None
    detail = f"One client decodes {rate:.1f} tokens a second, reading {read / 1e9:.0f} GB/s. "
    detail += f"That is {read / measured:.0%} of a copy's {measured / 1e9:.0f} GB/s"
    detail += f", and {read / stated:.0%} of the stated {stated / 1e9:.0f} GB/s." if stated else "."
    goal = f"{SHARE_OF_BANDWIDTH:.0%} of the {'stated' if stated else 'measured'} bandwidth"
    yield target("target for one client", read >= SHARE_OF_BANDWIDTH * (stated or measured), detail, goal)
    gain = speeds[128].tokens_a_second / rate
    yield target(
        "target for 128 clients",
        gain >= GAIN_AT_128,
        f"128 clients get {gain:.1f} times that rate.",
        f"{GAIN_AT_128} times",
    )


def bytes_a_step(setup: Setup, model: Model) -> int:
    """A step reads all the weights, but of an embedding table that is not also the head only one row."""
    config = model.config
    weights = sum(file.stat().st_size for file in folder_of(setup, model).glob("*.safetensors"))
    unread = 0 if config.get("tie_word_embeddings") else 2 * config["vocab_size"] * config["hidden_size"]
    return int(weights - unread)


def measured_bandwidth(device: str) -> float:
    """In bytes a second, those read and those written."""
    source = torch.ones(1 << (30 if device == "cuda" else 26), dtype=torch.uint8, device=device)
    target = torch.empty_like(source)
    rates = []
    for _ in range(4):
        target[0].item()  # Waits for the device.
        started = time.perf_counter()
        for _ in range(8):
            target.copy_(source)
        target[0].item()
        rates.append(8 * 2 * len(source) / (time.perf_counter() - started))
    return max(rates)


def stated_bandwidth() -> float | None:
    """The memory's clock is in kHz, and it moves a bus's width of bits twice a cycle. Older PyTorch does not say."""
    card = torch.cuda.get_device_properties(0)
    return getattr(card, "memory_clock_rate", 0) * 1000 * 2 * getattr(card, "memory_bus_width", 0) / 8 or None
