"""Writes report.md and evidence.zip. Both are replaced as the run goes, so a killed run leaves them too."""

import json
import sys
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .job import Job, Result, Setup

# Of a longer log, the start and the end are kept.
LOG_BYTES = 512 << 10
SUMMARY_FAILURES = 12
SPEED_COLUMNS = ("server", "clients", "tokens/s", "first token, ms", "between tokens, ms")


class Report:
    def __init__(self, folder: Path, setup: Setup) -> None:
        self.folder, self.setup = folder, setup
        self.started = time.monotonic()
        self.lock = threading.RLock()
        self.results: list[tuple[Job, Result]] = []
        self.expected: dict[str, Job] = {}
        self.seconds: dict[str, float] = {}
        self.closed = False
        folder.mkdir(parents=True, exist_ok=True)
        self.save()

    def expect(self, jobs: list[Job]) -> None:
        with self.lock:
            self.expected |= {job.name: job for job in jobs}

    def record(self, job: Job, result: Result) -> None:
        with self.lock:
            if self.closed:
                return
            if result.check != "took":
                if job.optional and result.status == "FAIL":
                    result = replace(result, check=f"{job.function} failed", status="note")
                self.results.append((job, result))
                return
            self.seconds[job.name] = result.figures["seconds"]
            failed = [result.check for its, result in self.failures() if its.name == job.name]
            outcome = f"FAIL: {', '.join(failed)}" if failed else "ok"
            print(f"{self.elapsed():4} s  {job.function} {job.subject}: {outcome}", flush=True)

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.save()

    def elapsed(self) -> int:
        return round(time.monotonic() - self.started)

    def figure(self, name: str) -> Any:
        return next((result.figures[name] for _, result in self.results if name in result.figures), None)

    def failures(self) -> list[tuple[Job, Result]]:
        return [(job, result) for job, result in self.results if result.status == "FAIL"]

    def undone(self) -> list[Job]:
        return [job for name, job in self.expected.items() if name not in self.seconds and not job.optional]

    def passed(self) -> bool:
        return self.closed and not self.failures() and not self.undone()

    def verdict(self) -> str:
        word = "PASSED" if self.passed() else "FAILED" if self.closed else "UNFINISHED"
        counts = Counter(result.status for _, result in self.results)
        text = f"**{word}** after {self.elapsed()} s: {counts['pass']} checks passed, {counts['FAIL']} failed, "
        text += f"and {len(self.undone())} jobs were not done. The command was `{' '.join(['run', *sys.argv[1:]])}`."
        if self.setup.tiny or "cpu" in (self.setup.device, self.setup.reference_device):
            text += " With tiny models or a CPU, it tries the proof itself and says nothing of a GPU."
        return text

    def summary(self) -> str:
        """It is short, and comes last, for whoever sees only the end of the output."""
        failures = [f"- {job.subject}, {result.check}: {result.detail[:500]}" for job, result in self.failures()]
        parts = [*self.speed(), "\n".join(failures[:SUMMARY_FAILURES]), self.verdict()]
        return "".join(f"\n{part}\n" for part in parts if part) + f"The report is {self.folder / 'report.md'}"

    def speed(self) -> list[str]:
        rows = [
            [job.subject, *(r.figures[c] for c in SPEED_COLUMNS)] for job, r in self.results if "clients" in r.figures
        ]
        targets = [
            f"- {job.subject}, {r.status}: {r.detail}" for job, r in self.results if r.check.startswith("target")
        ]
        rows.sort(key=lambda row: (row[0], row[2]))
        return ["## Speed", table(("model", *SPEED_COLUMNS), rows), "\n".join(targets)] if rows else []

    def text(self) -> str:
        parts = ["# ortserve's proof", self.verdict()]
        parts += [f"```\n{result.detail}\n```" for _, result in self.results if result.check == "host"]
        for job, result in self.failures():
            parts += [f"## Failed: {job.stage}, {job.subject}, {result.check}", f"```\n{result.detail}\n```"]
            parts += [f"The logs are `{job.name}.*` in evidence.zip."] * (job.name in self.expected)
        if undone := self.undone():
            parts += ["## Not done", "\n".join(f"- {job.function} {job.subject}" for job in undone)]
        parts += self.speed()
        for job, result in self.results:
            if operators := result.figures.get("operators"):
                parts += [f"## Operators of {job.subject}", result.detail, table(operators[0], operators[1:])]
        rows = [(job.stage, job.subject, r.check, r.status, r.detail) for job, r in self.results if r.check != "host"]
        rows.sort(key=lambda row: row[:2])
        return (
            "\n\n".join([*parts, "## Every check", table(("stage", "model", "check", "status", "detail"), rows)]) + "\n"
        )

    def save(self) -> None:
        with self.lock:
            text = self.text()
            results = [{"job": job.name, **asdict(result)} for job, result in self.results]
            listing = json.dumps({"passed": self.passed(), "results": results, "seconds": self.seconds}, indent=1)
        partial = self.folder / ".partial"
        partial.write_text(text, encoding="utf-8")
        partial.replace(self.folder / "report.md")
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("results.json", listing)
            for file in sorted(self.setup.logs.iterdir()):
                if file.suffix == ".gz":
                    archive.write(file, file.name, zipfile.ZIP_STORED)
                elif file.stat().st_size:
                    archive.writestr(file.name, ends_of(file))
        partial.replace(self.folder / "evidence.zip")


def ends_of(log: Path) -> bytes:
    with log.open("rb") as file:
        start = file.read(LOG_BYTES // 2)
        skipped = log.stat().st_size - LOG_BYTES
        if skipped <= 0:
            return start + file.read(LOG_BYTES)
        file.seek(skipped, 1)
        return start + f"\n[{skipped} bytes are left out]\n".encode() + file.read(LOG_BYTES)


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        return f"{value:,.1f}" if isinstance(value, float) else " ".join(str(value).replace("|", "/").split())[:400]

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in (columns, ["---"] * len(columns), *rows))
