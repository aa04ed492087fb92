"""Before any stage: says what the host is, and shows that the server starts on it."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from . import host
from .job import GIB, Failure, Job, Result, Setup, verdict


def describe(setup: Setup, _: Job) -> Iterator[Result]:
    """No stage runs unless this gives the figure memory_bytes."""
    packed = host.manifest(setup.bundle)
    if missing := [name for name in ("torch", "transformers") if not find_spec(name)]:
        raise Failure(f"{sys.executable} lacks {' and '.join(missing)}. Name another Python in the variable PYTHON.")
    import torch
    import transformers

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    lines = [
        f"ortserve {packed['commit']}, packed for compute capability {packed['capability'] or 'any'}",
        f"{platform.platform()}, {host.cores()} cores, {memory / GIB:.0f} GiB of memory",
        f"Python {platform.python_version()}, PyTorch {torch.__version__}, transformers {transformers.__version__}",
        f"Models in {setup.models.parent}, with {shutil.disk_usage(setup.models).free / GIB:.0f} GiB free",
    ]
    if setup.on_gpu:
        lines.append(f"CUDA libraries in {' '.join(map(str, setup.cuda_libraries)) or 'no known folder'}")
        lines.append(host.output_of("nvidia-smi"))
    yield Result("host", "note", "\n".join(lines))

    if setup.reference_device == "cuda":
        if not torch.cuda.is_available():
            raise Failure("PyTorch finds no GPU. Check nvidia-smi, or try the proof itself with --device cpu --tiny.")
        memory, _total = torch.cuda.mem_get_info()
        major, minor = torch.cuda.get_device_capability()
        if setup.on_gpu and (own := packed["capability"]) and not (own // 10 == major and own % 10 <= minor):
            raise Failure(
                f"The bundle has code for compute capability {own}, and the {torch.cuda.get_device_name()} has "
                f"{major}{minor}. Pack it again with --capability, whose choices are all that ONNX Runtime has."
            )
    if setup.on_gpu and (missing := host.unloadable(setup.cuda_libraries)):
        raise Failure(
            f"The server needs CUDA {host.CUDA_MAJOR} and cuDNN 9, and {', '.join(missing)} cannot be loaded. "
            f"This PyTorch is for CUDA {torch.version.cuda}. Use one for CUDA {host.CUDA_MAJOR}, whose packages "
            "have those libraries, or name their folders with --cuda-libraries."
        )
    yield Result("memory", "note", f"{memory / GIB:.0f} GiB for models", {"memory_bytes": memory})


def serve(setup: Setup, job: Job) -> Iterator[Result]:
    from .generation import generate
    from .server import PLAIN, SHARING, graph_cache, serving
    from .words import draw

    assert job.model
    with graph_cache(setup, job) as cache, serving(setup, job, cache, *SHARING, PLAIN) as server:
        (row,) = generate(server, "REST", [draw(job.model, 5, "start")], 4)
        info = "".join(server.series("ortserve_model_info"))
        yield verdict(
            "starts", f'device="{setup.device}' in info, f"A tiny model gave {len(row.tokens)} tokens: {info}"
        )
