"""Proves ortserve on this host's GPU: right answers first, and then speed."""

import argparse
import os
import signal
import sys
import tempfile
import time
import traceback
from concurrent.futures import Future, wait
from contextlib import ExitStack
from pathlib import Path

from . import host
from .job import Failure, Job, Result, Setup
from .models import DTYPES, LARGE, MODELS
from .plan import LARGE_MEMORY, SHARES, WORKER_MEMORY, Plan
from .report import Report
from .workers import Pool

SAVE_SECONDS = 10
# For killing what still runs, writing the report and removing the models.
ENDING_SECONDS = 10
# A job that starts late in its stage is not to blame for that.
GRACE_SECONDS = 30


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help=f"{', '.join(SHARES)}, or start alone (default: all)")
    add("--out", type=Path, default=Path("gpu-report"), help="folder for the report (default: %(default)s)")
    add("--seconds", type=int, default=570, help="time for the whole run (default: %(default)s)")
    add("--models", nargs="+", default=[], metavar="PART", help="take only the models with such a part in their names")
    add("--dtypes", nargs="+", default=DTYPES, choices=DTYPES, help="take only these, in compare and rows")
    add("--work", type=Path, help="folder for up to 52 GiB of temporary files (default: /dev/shm if it has room)")
    add("--cuda-libraries", type=Path, nargs="+", metavar="DIR", help="CUDA 13 and cuDNN 9 (default: PyTorch's)")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="where the server runs (default: %(default)s)")
    add("--reference-device", choices=("cuda", "cpu"), help="where transformers runs (default: the same)")
    add("--tiny", action="store_true", help="shrink every model, to try the proof itself")
    options = parser.parse_args()
    if unknown := set(options.stages) - {"start", *SHARES}:
        parser.error(f"there is no stage {unknown.pop()}; choose from start, {', '.join(SHARES)}")
    names = [model.name for model in (*MODELS, LARGE)]
    if unknown := {part for part in options.models if not any(part in name for name in names)}:
        parser.error(f"no model has {unknown.pop()} in its name; choose from {', '.join(names)}")
    options.stages = [stage for stage in SHARES if not options.stages or stage in options.stages]
    return options


def set_up(options: argparse.Namespace, cleanup: ExitStack) -> Setup:
    def temporary(parent: Path | None) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="ortserve-proof-", dir=parent, ignore_cleanup_errors=True)
        return Path(cleanup.enter_context(folder)).resolve()

    if options.work:
        options.work.mkdir(parents=True, exist_ok=True)
    # Programs often may not run from /dev/shm.
    programs, logs, models = (
        temporary(options.work),
        temporary(options.work),
        temporary(options.work or host.memory_folder()),
    )
    folders = tuple(folder.resolve() for folder in options.cuda_libraries or host.cuda_folders())
    return Setup(
        bundle=Path(__file__).parents[1],
        programs=programs,
        models=models,
        logs=logs,
        device=options.device,
        reference_device=options.reference_device or options.device,
        tiny=options.tiny,
        cuda_libraries=host.stand_in_for_curand(folders, programs),
    )


def prove(options: argparse.Namespace, setup: Setup, pool: Pool, report: Report) -> None:
    end = report.started + options.seconds - ENDING_SECONDS

    def begin(jobs: list[Job], at_once: int, deadline: float) -> list[Future[None]]:
        report.expect(jobs)
        return pool.start(jobs, at_once, deadline, min(GRACE_SECONDS, end - deadline))

    def finish(futures: list[Future[None]]) -> None:
        while wait(futures, SAVE_SECONDS).not_done:
            report.save()
        for future in futures:
            future.result()
        report.save()

    plan = Plan(options.tiny, options.models, options.dtypes)
    describing = begin([Job("start", "start.describe")], 1, end)
    host.unpack(setup.bundle, setup.programs)
    finish(describing)
    if not (memory := report.figure("memory_bytes")):
        return
    with_large = options.tiny or memory >= LARGE_MEMORY
    jobs = {stage: plan.jobs(stage, with_large) for stage in options.stages}
    report.expect([job for stage in jobs.values() for job in stage])
    if "speed" in jobs and not with_large:
        report.record(
            Job("speed", "plan", LARGE),
            Result("fits", "note", f"It is left out, since it needs {LARGE_MEMORY >> 30} GiB."),
        )
    # A preparation that hangs must leave the small model its measurements.
    prepared = end - options.seconds / 4
    preparing = begin(plan.preparations(), 1, prepared) if "speed" in jobs and with_large else []
    finish(begin([plan.start()], 1, (time.monotonic() + end) / 2))

    workers = max(2, host.cores() * 5 // 8)
    workers = workers if options.tiny else max(1, min(workers, memory // WORKER_MEMORY))
    for index, stage in enumerate(options.stages):
        share = SHARES[stage] / sum(SHARES[later] for later in options.stages[index:])
        deadline = time.monotonic() + share * (end - time.monotonic())
        if stage == "speed":
            finish(preparing)
        finish(begin(jobs[stage], 1 if stage == "speed" else workers, deadline))
    # Time that is left goes to the jobs for which their stage had none.
    finish(begin([job for job in report.undone() if job.stage != "speed"], workers, end))


def main() -> int:
    options = arguments()
    os.environ.update(
        ORT_DISABLE_TELEMETRY="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_PROGRESS_BARS="1",
        PYTHONUNBUFFERED="1",
        OMP_NUM_THREADS=str(max(1, host.cores() // 4)),
    )
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as cleanup:
        setup = set_up(options, cleanup)
        report = Report(options.out, setup)
        pool = Pool(setup, report.record)
        ending = None
        try:
            prove(options, setup, pool, report)
        except KeyboardInterrupt:
            ending = "The run was stopped."
        except Failure as failure:
            ending = str(failure)
        except Exception:
            ending = traceback.format_exc()
        if ending:
            report.record(Job("start", "run"), Result("finishes", "FAIL", ending))
        report.close()
        pool.close()
        print(report.summary(), flush=True)
        return 0 if report.passed() else 1


if __name__ == "__main__":
    sys.exit(main())
