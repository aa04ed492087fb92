"""The same load as the server's, on transformers and on vLLM."""

import http.client
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress

import torch

from . import load
from .checkpoint import folder_of
from .job import Failure, Job, Result, Setup
from .reference import Reference
from .server import NAME, fetch
from .words import PAD, framed, text_of


def generate(setup: Setup, job: Job) -> Iterator[Result]:
    """transformers has no scheduler, so its clients are the rows of one batch."""
    assert job.model
    network = Reference(setup, job.model).load(torch.bfloat16, "sdpa")

    def seconds(ids: torch.Tensor, count: int) -> float:
        started = time.perf_counter()
        options = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False, "pad_token_id": PAD}
        network.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **options).cpu()
        return time.perf_counter() - started

    count = load.new_tokens(setup)
    for clients in load.CLIENTS:
        ids = torch.tensor(list(map(framed, load.prompts(job, clients, "peer"))), device=network.device)
        seconds(ids, 2)
        first, whole = seconds(ids, 1), seconds(ids, count)
        speed = load.Speed(clients, clients * count / whole, 1000 * first, 1000 * (whole - first) / (count - 1))
        yield speed.result("transformers.generate")


def vllm(setup: Setup, job: Job) -> Iterator[Result]:
    assert job.model
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    command = ["vllm", "serve", str(folder_of(setup, job.model)), f"--served-model-name={NAME}", "--host=127.0.0.1"]
    command += [f"--port={port}", "--dtype=bfloat16", "--max-model-len=1024", "--gpu-memory-utilization=0.7"]
    variables = os.environ | {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
    del variables["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=variables) as process:
        try:
            while not is_ready(address):
                if process.poll() is not None:
                    raise Failure(f"vLLM ended with status {process.returncode}.")
                time.sleep(0.5)
            for clients in load.CLIENTS:
                yield load.measure(setup, job, address, clients).result("vLLM")
        finally:
            process.terminate()


def is_ready(address: str) -> bool:
    with suppress(OSError, http.client.HTTPException):
        return fetch(address, "/v1/completions", {"model": NAME, "prompt": text_of([PAD]), "max_tokens": 1})[0] == 200
    return False
