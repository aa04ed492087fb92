"""A job that crashes or hangs costs only itself, and the report says so. From bench/:

python3 -m unittest proof.test_workers
"""

import fcntl
import os
import signal
import subprocess
import tempfile
import threading
import time
import unittest
import zipfile
from collections.abc import Iterator
from pathlib import Path

from .job import Job, Result, Setup
from .report import Report
from .workers import Pool, Worker

LONG = 600


def succeed(setup: Setup, job: Job) -> Iterator[Result]:
    yield Result("works", "pass", "")


def crash(setup: Setup, job: Job) -> Iterator[Result]:
    yield Result("before the crash", "pass", "")
    os.kill(os.getpid(), signal.SIGSEGV)


def raise_error(setup: Setup, job: Job) -> Iterator[Result]:
    raise RuntimeError("CUDA error: an illegal memory access")


def start_a_server(setup: Setup, job: Job) -> Iterator[Result]:
    """The server holds a lock for as long as it lives, and does not heed SIGQUIT."""
    with (setup.models / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGQUIT])
        subprocess.Popen(["sleep", "infinity"], pass_fds=[lock.fileno()])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGQUIT])
    yield Result("serves", "pass", "")


def hang(setup: Setup, job: Job) -> Iterator[Result]:
    threading.Event().wait()
    yield Result("wakes", "FAIL", "")


class Workers(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "logs").mkdir()
        setup = Setup(self.folder, self.folder, self.folder, self.folder / "logs", "cpu", "cpu", True, ())
        self.report = Report(self.folder, setup)
        self.pool = Pool(setup, self.report.record)
        self.addCleanup(self.pool.close)

    def do(self, *functions: str, seconds: float = LONG, optional: bool = False) -> None:
        jobs = [Job("test", f"test_workers.{function}", optional=optional) for function in functions]
        self.report.expect(jobs)
        for future in self.pool.start(jobs, 1, time.monotonic() + seconds):
            future.result()
        self.report.save()

    def text(self) -> str:
        return (self.folder / "report.md").read_text()

    def test_jobs_run_on_after_a_crash_and_an_error(self) -> None:
        self.do("crash", "raise_error", "succeed")
        self.report.close()
        statuses = [(result.check, result.status) for _, result in self.report.results]
        self.assertEqual(
            [("before the crash", "pass"), ("finishes", "FAIL"), ("finishes", "FAIL"), ("works", "pass")], statuses
        )
        self.assertFalse(self.report.passed())
        self.assertIn("an illegal memory access", self.text())
        with zipfile.ZipFile(self.folder / "evidence.zip") as evidence:
            self.assertIn(b"Segmentation fault", evidence.read("test_workers.crash.host.log"))

    def test_a_hung_job_is_killed_with_its_server(self) -> None:
        worker = Worker(self.pool.setup)
        self.assertTrue(
            worker.do(Job("test", "test_workers.start_a_server"), time.monotonic() + LONG, self.report.record)
        )
        self.assertFalse(worker.do(Job("test", "test_workers.hang"), time.monotonic(), self.report.record))
        worker.kill()
        with (self.folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
        self.report.close()
        self.assertIn("Its stage ran out of time", self.text())

    def test_a_job_for_which_no_time_is_left_fails_the_proof(self) -> None:
        self.do("succeed", seconds=0)
        self.report.close()
        self.assertIn("## Not done", self.text())
        self.assertIn("- test_workers.succeed host", self.text())
        self.assertFalse(self.report.passed())

    def test_a_report_passes_only_once_it_is_finished(self) -> None:
        self.do("succeed")
        self.do("raise_error", optional=True)
        self.assertIn("**UNFINISHED**", self.text())
        self.report.close()
        self.assertIn("**PASSED**", self.text())
