"""Builds ortserve, and runs servers. Each folder of scripts that imports this has a link to it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
START_SECONDS = 900
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Exiting unwinds, which stops the servers.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))


def build(binary: Path) -> Path:
    subprocess.check_call(["go", "build", "-o", binary, "./cmd/ortserve"], cwd=ROOT)
    return binary


def pinned_python(name: str) -> Path:
    return Path(subprocess.check_output([ROOT / ".ci" / "python", name], text=True).strip())


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def fetch(url: str) -> str:
    with DIRECT.open(url, timeout=60) as reply:
        return str(reply.read().decode())


@contextmanager
def running(
    command: Sequence[str | Path], probe: Callable[[], object], log: Path | None = None, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server from when probe stops raising OSError until the block ends. The options are Popen's."""
    with log.open("w+b") if log else tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
        try:
            deadline = time.monotonic() + START_SECONDS
            while True:
                with suppress(OSError):
                    probe()
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    sys.exit(f"{command[0]} did not start:\n{output.read().decode()[-4000:]}")
                time.sleep(0.02)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
