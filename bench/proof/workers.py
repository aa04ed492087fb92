"""Runs jobs in processes that can be killed, so that one that hangs or crashes costs only itself."""

import faulthandler
import gc
import importlib
import importlib.util
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from .job import Failure, Job, Result, Setup

# With fork, a child would inherit threads' locks.
PROCESSES = multiprocessing.get_context("spawn")


class Worker:
    """It leads a process group, which holds its servers too."""

    def __init__(self, setup: Setup) -> None:
        self.pipe, theirs = PROCESSES.Pipe()
        self.process = PROCESSES.Process(target=work, args=(setup, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def do(self, job: Job, deadline: float, record: Callable[[Job, Result], None]) -> bool:
        """Returns whether the worker can take another job."""
        try:
            self.pipe.send(job)
            while self.pipe.poll(max(deadline - time.monotonic(), 0)):
                message = self.pipe.recv()
                if not isinstance(message, Result):
                    return bool(message)
                record(job, message)
        except (EOFError, OSError):
            self.process.join(1)
            record(job, Result("finishes", "FAIL", f"The worker died, with status {self.process.exitcode}."))
            return False
        # Both Go and Python write their stacks to their logs.
        self.signal(signal.SIGQUIT)
        time.sleep(1)
        record(job, Result("finishes", "FAIL", "Its stage ran out of time. The logs say where it stood."))
        return False

    def signal(self, number: int) -> None:
        assert self.process.pid
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.process.kill()
        self.process.join(2)


class Pool:
    """Starts workers as they are needed, and keeps them, since importing PyTorch takes seconds."""

    def __init__(self, setup: Setup, record: Callable[[Job, Result], None]) -> None:
        self.setup, self.record = setup, record
        self.idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        self.workers: list[Worker] = []
        self.closed = False

    def start(self, jobs: list[Job], at_once: int, deadline: float, grace: float = 0) -> list[Future[None]]:
        """No job starts after the deadline, and none runs for longer than grace past it."""
        threads = ThreadPoolExecutor(at_once)
        futures = [threads.submit(self.do, job, deadline, grace) for job in jobs]
        threads.shutdown(wait=False)
        return futures

    def do(self, job: Job, deadline: float, grace: float) -> None:
        if self.closed or time.monotonic() >= deadline:
            return
        try:
            worker = self.idle.get_nowait()
        except queue.Empty:
            worker = Worker(self.setup)
            self.workers.append(worker)
        started = time.monotonic()
        if worker.do(job, deadline + grace, self.record):
            self.idle.put(worker)
        else:
            self.workers.remove(worker)
            worker.kill()
        self.record(job, Result("took", "note", "", {"seconds": round(time.monotonic() - started, 1)}))

    def close(self) -> None:
        self.closed = True
        for worker in list(self.workers):
            worker.signal(signal.SIGKILL)


def work(setup: Setup, pipe: Connection) -> None:
    os.setpgid(0, 0)
    faulthandler.enable()
    faulthandler.register(signal.SIGQUIT)
    threading.Thread(target=die_with_parent, daemon=True).start()
    # The bundle's own gRPC client wins over the host's versions, and must not meet their compiled half of protobuf.
    os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    sys.path.insert(0, str(setup.bundle / "packages.zip"))
    # Where PyTorch was installed without bytecode, each worker would compile it again.
    if (torch := importlib.util.find_spec("torch")) and (sys.pycache_prefix or not Path(torch.cached or "").exists()):
        sys.pycache_prefix, sys.dont_write_bytecode = sys.pycache_prefix or str(setup.programs / "bytecode"), False
    with suppress(EOFError):
        while True:
            job = pipe.recv()
            with (setup.logs / f"{job.name}.log").open("a") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            pipe.send(attempt(setup, job, pipe))


def attempt(setup: Setup, job: Job, pipe: Connection) -> bool:
    """Returns whether the worker is still sound. An error of CUDA's would fail every later job."""
    module, function = job.function.split(".")
    try:
        try:
            for result in getattr(importlib.import_module(f".{module}", __package__), function)(setup, job):
                pipe.send(result)
        except Failure as failure:
            pipe.send(Result("finishes", "FAIL", str(failure)))
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            gc.collect()
            torch.cuda.empty_cache()
    except Exception as error:
        traceback.print_exc()
        pipe.send(Result("finishes", "FAIL", f"{error!r}\n{traceback.format_exc(limit=-4)}"))
        return False
    return True


def die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.killpg(0, signal.SIGKILL)
