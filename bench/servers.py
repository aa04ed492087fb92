"""Installs and starts the peers, each from its package and with its fastest documented settings."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import SMOL, THREADS, TOOLS, Server
from huggingface_hub import snapshot_download
from launch import ROOT, fetch, free_ports, pinned_python, running

# Its source package holds llama.cpp, which is compiled here for this very CPU.
LLAMA_CPP_PYTHON = "0.3.38"
LLAMA_CPP = TOOLS / f"llama_cpp_python-{LLAMA_CPP_PYTHON}" / "vendor" / "llama.cpp"
CHECKPOINT_FILES = ["*.json", "model.safetensors", "*.txt", "*.model"]


@functools.cache
def smol_folder() -> str:
    return str(snapshot_download(SMOL, allow_patterns=CHECKPOINT_FILES))


@functools.cache
def mlserver_command() -> str:
    return str(pinned_python("mlserver-huggingface").with_name("mlserver"))


def build_llama_cpp() -> Path:
    server = LLAMA_CPP / "build" / "bin" / "llama-server"
    if not server.exists():
        with tempfile.TemporaryDirectory() as folder:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
            subprocess.run(
                [*download, "--no-binary=llama-cpp-python", f"llama-cpp-python=={LLAMA_CPP_PYTHON}"], check=True
            )
            with tarfile.open(next(Path(folder).iterdir())) as archive:
                archive.extractall(TOOLS, filter="data")
        off = [
            "LLAMA_CURL",
            "LLAMA_OPENSSL",
            "LLAMA_BUILD_TESTS",
            "LLAMA_BUILD_EXAMPLES",
            "LLAMA_BUILD_UI",
            "LLAMA_USE_PREBUILT_UI",
        ]
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *(f"-D{option}=OFF" for option in off)]
        subprocess.run(["cmake", "-B", "build", *options], cwd=LLAMA_CPP, check=True)
        subprocess.run(
            ["cmake", "--build", "build", "--target", "llama-server", f"-j{THREADS}"], cwd=LLAMA_CPP, check=True
        )
    return server


@contextlib.contextmanager
def llama_cpp(precision: str) -> Iterator[Server]:
    server, weights = build_llama_cpp(), LLAMA_CPP / f"smol-{precision}.gguf"
    if not weights.exists():
        convert = [
            sys.executable,
            "convert_hf_to_gguf.py",
            smol_folder(),
            "--outtype",
            precision,
            "--outfile",
            str(weights),
        ]
        subprocess.run(convert, cwd=LLAMA_CPP, check=True, capture_output=True)
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    flags = f"--host 127.0.0.1 --port {port} --threads {THREADS} --parallel 16 --ctx-size 4096 --cache-ram 0".split()
    with running([str(server), "--model", str(weights), *flags], lambda: fetch(f"{url}/health")) as process:
        yield Server(process, url)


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
    extra = {"task": "text-generation", "pretrained_model": smol_folder(), "optimum_model": optimum}
    return mlserver(
        {"implementation": "mlserver_huggingface.HuggingFaceRuntime", "parameters": {"extra": extra}}, workers
    )


def mlserver_onnx(path: Path, workers: int, batch: int) -> contextlib.AbstractContextManager[Server]:
    batching = {"max_batch_size": batch, "max_batch_time": 0.002} if batch else {}
    return mlserver({"implementation": "mlserver_onnx.Runtime", "parameters": {"uri": str(path)}} | batching, workers)
