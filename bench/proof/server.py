"""Runs the real server on one model, and calls it."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import host, rpc
from .checkpoint import folder_of
from .job import Failure, Job, Result, Setup, verdict

NAME = "model"
PROTOCOLS = ("REST", "gRPC")
PLAIN = "--no-fast-paths=all"
# Several servers share the GPU.
SHARING = ("--max-device-memory=6GiB", f"--threads={max(1, host.cores() // 4)}")
CALL_SECONDS = 60
STOP_SECONDS = 20
LISTENING = re.compile(r"listening.* http=\S*?([\d.]+:\d+) grpc=(\S+) metrics=\S*?([\d.]+:\d+)")
TROUBLE = re.compile(r"level=(ERROR|WARN)|^(ortserve|Error|panic|fatal|SIG|terminate)|what\(\)|:onnxruntime|symbol")
REPLAYS = "ortserve_cuda_graph_replays_total"


def fetch(address: str, path: str, body: object = None, kind: str = "application/json") -> tuple[int, str]:
    with closing(http.client.HTTPConnection(address, timeout=CALL_SECONDS)) as connection:
        if body is None:
            connection.request("GET", path)
        else:
            connection.request(
                "POST", path, body if isinstance(body, bytes) else json.dumps(body), {"Content-Type": kind}
            )
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


@dataclass(frozen=True)
class Server:
    http: str
    grpc: str
    metrics: str
    log: Path
    # Once it has stopped, this says if it did so badly. Its answers still count.
    ending: list[Result] = field(default_factory=list)

    def infer(
        self, protocol: str, inputs: dict[str, list[str]], parameters: dict[str, Any], *outputs: str
    ) -> dict[str, list[Any]]:
        """Returns each output's elements, flat."""
        if protocol == "gRPC":
            return rpc.infer(self.grpc, NAME, inputs, parameters, list(outputs), CALL_SECONDS)
        tensors = [
            {"name": name, "datatype": "BYTES", "shape": [len(texts)], "data": texts} for name, texts in inputs.items()
        ]
        request = {"inputs": tensors, "parameters": parameters, "outputs": [{"name": name} for name in outputs]}
        status, text = fetch(self.http, f"/v2/models/{NAME}/infer", request)
        if status != 200:
            raise Failure(f"HTTP status {status}: {text[:1000]}")
        return {tensor["name"]: tensor["data"] for tensor in json.loads(text)["outputs"]}

    def series(self, metric: str) -> dict[str, float]:
        """By their labels."""
        lines = re.findall(rf"^{metric}(\{{.*\}}|) (\S+)$", fetch(self.metrics, "/metrics")[1], re.MULTILINE)
        return {labels: float(value) for labels, value in lines}

    def count(self, metric: str) -> float:
        return sum(self.series(metric).values())

    def fast_paths(self) -> dict[str, bool]:
        series = self.series("ortserve_fast_path_enabled")
        return {re.findall(r'\bpath="(\w+)"', labels)[0]: value == 1 for labels, value in series.items()}

    def check_fast_paths(self) -> Result:
        """The server answers rightly without one, so only this shows that it failed its own check."""
        paths = self.fast_paths()
        if off := [path for path, enabled in paths.items() if not enabled]:
            return verdict("fast paths", False, f"The server turned off {', '.join(off)}.\n{complaints(self.log)}")
        return verdict("fast paths", True, ", ".join(paths) or "none suits this model")


def environment(setup: Setup, **more: str) -> dict[str, str]:
    settings = ("ORTSERVE_", "MLSERVER_", "OTEL_", "HF_TASK", "PREDICTIVE_UNIT_")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    folders = [*map(str, setup.cuda_libraries), variables.get("LD_LIBRARY_PATH", "")]
    return variables | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))} | more


def command(setup: Setup, job: Job, verb: str, cache: Path) -> list[str]:
    assert job.model
    return [
        str(setup.programs / "ortserve"),
        verb,
        f"{NAME}={folder_of(setup, job.model)}",
        f"--task={job.model.task}",
        f"--dtype={job.dtype}",
        f"--device={setup.device}",
        f"--ort-lib={setup.programs}",
        f"--cache-dir={cache}",
        "--max-cache-bytes=0",
    ]


@contextmanager
def graph_cache(setup: Setup, job: Job) -> Iterator[Path]:
    """There is no room to keep every job's graphs."""
    folder = setup.models / job.name
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def serving(
    setup: Setup, job: Job, cache: Path, *flags: str, load_seconds: float = 120, **variables: str
) -> Iterator[Server]:
    arguments = command(setup, job, "serve", cache)
    arguments += ["--http-port=0", "--grpc-port=0", "--metrics-port=0", "--log-input-errors", *flags]
    log = setup.logs / f"{job.name}.server{'.plain' * (PLAIN in flags)}.log"
    with log.open("w") as output:
        print(*arguments, file=output, flush=True)
        process = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment(setup, **variables)
        )
    try:
        server = wait_until_ready(process, log, time.monotonic() + load_seconds)
        yield server
        process.terminate()
        if status := end(process, STOP_SECONDS):
            server.ending.append(Result("stops", "FAIL", f"It ended with status {status}.\n{complaints(log)}"))
    except Failure as failure:
        raise Failure(f"{failure}\n{complaints(log)}") from failure
    except (OSError, http.client.HTTPException) as error:
        status = end(process, 0.5)
        raise Failure(
            f"No answer came: {error!r}. The server ended with status {status}.\n{complaints(log)}"
        ) from error
    finally:
        process.kill()
        process.wait()


def end(process: subprocess.Popen[bytes], seconds: float) -> int:
    """Waits for a server's status. One that hangs is told to quit, which has Go write its stacks to the log."""
    for number in (signal.SIGQUIT, signal.SIGKILL):
        with suppress(subprocess.TimeoutExpired):
            return process.wait(seconds)
        process.send_signal(number)
        seconds = 2
    return process.wait()


def wait_until_ready(process: subprocess.Popen[bytes], log: Path, deadline: float) -> Server:
    while process.poll() is None and time.monotonic() < deadline:
        if addresses := LISTENING.search(log.read_text(errors="replace")):
            server = Server(addresses[1], addresses[2], addresses[3], log)
            with suppress(OSError, http.client.HTTPException):
                if fetch(server.http, "/v2/health/ready")[0] == 200:
                    return server
        time.sleep(0.05)
    how = "in time" if process.poll() is None else "at all"
    raise Failure(f"The model did not load {how}. The server ended with status {end(process, 0)}.")


def complaints(log: Path) -> str:
    """The first lines that tell of trouble, since a crash says why before it lists its stacks. Or else the last."""
    lines = [line[:1500] for line in log.read_text(errors="replace").splitlines()[1:] if line]
    troubles = [line for line in lines if TROUBLE.search(line)][:6]
    return "\n".join(troubles or [line for line in lines if line.startswith("time=")][-2:] or lines[-2:])
