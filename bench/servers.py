"""Starts the peers that are servers."""

import contextlib
import functools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import SMOL, THREADS, Server, checkpoint
from launch import ROOT, fetch, free_ports, pinned_python, running
from peer_files import llama_cpp_program


@contextlib.contextmanager
def llama_cpp(weights: Path, *flags: str) -> Iterator[Server]:
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [str(llama_cpp_program("llama-server")), "--model", str(weights), "--threads", str(THREADS), "--offline"]
    with running(
        [*command, "--host", "127.0.0.1", "--port", str(port), *flags], lambda: fetch(f"{url}/health")
    ) as process:
        yield Server(process, url)


def llama_cpp_flags(clients: int, tokens: int) -> list[str]:
    """Its default, flash attention, is as fast as the other kind for short prompts and faster for long ones."""
    fitted = f"--parallel {clients} --ctx-size {clients * (tokens + 48)} --flash-attn on"
    return f"{fitted} --no-cache-prompt --cache-ram 0 --samplers top_k --top-k 1".split()


@functools.cache
def mlserver_command() -> str:
    return str(pinned_python("mlserver-huggingface").with_name("mlserver"))


@contextlib.contextmanager
def mlserver(model: dict[str, Any], workers: int) -> Iterator[Server]:
    """With no workers it runs the model in its own process, on every core."""
    http, grpc = free_ports(2)
    url = f"http://127.0.0.1:{http}"
    with tempfile.TemporaryDirectory() as folder:
        settings = {"host": "127.0.0.1", "http_port": http, "grpc_port": grpc, "metrics_endpoint": None, "debug": False}
        settings |= {"parallel_workers": workers, "gzip_enabled": False}
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model | {"name": "m"}))
        env = os.environ | {
            "OMP_NUM_THREADS": str(THREADS // max(workers, 1)),
            "PYTHONPATH": str(ROOT / "bench"),
            "HF_HUB_OFFLINE": "1",
            # A warm start compiles no modules.
            "PYTHONDONTWRITEBYTECODE": "",
        }
        with running(
            [mlserver_command(), "start", folder], lambda: fetch(f"{url}/v2/models/m/ready"), env=env
        ) as process:
            yield Server(process, url, f"127.0.0.1:{grpc}")


def mlserver_huggingface(workers: int, optimum: bool = False) -> contextlib.AbstractContextManager[Server]:
    extra = {"task": "text-generation", "pretrained_model": str(checkpoint(SMOL)), "optimum_model": optimum}
    return mlserver(
        {"implementation": "mlserver_huggingface.HuggingFaceRuntime", "parameters": {"extra": extra}}, workers
    )


def mlserver_images(
    model: str, workers: int, batch: int, optimum: bool = False
) -> contextlib.AbstractContextManager[Server]:
    extra = {"task": "image-classification", "pretrained_model": str(checkpoint(model)), "optimum_model": optimum}
    settings: dict[str, Any] = {"implementation": "mlserver_huggingface.HuggingFaceRuntime"}
    if batch:
        settings = {"implementation": "mlserver_images.Runtime", "max_batch_size": batch, "max_batch_time": 0.01}
    return mlserver(settings | {"parameters": {"extra": extra}}, workers)


def mlserver_onnx(path: Path, workers: int, batch: int) -> contextlib.AbstractContextManager[Server]:
    batching = {"max_batch_size": batch, "max_batch_time": 0.002} if batch else {}
    return mlserver({"implementation": "mlserver_onnx.Runtime", "parameters": {"uri": str(path)}} | batching, workers)
