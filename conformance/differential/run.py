"""Saves tiny models with random valid options, and asks both the libraries and the ortserve binary.

It fails on a wrong answer, a server error, a refusal that names none of the case's options,
or when 5% of the cases are refused. `--seed N --cases 1 --keep DIR` repeats one case and keeps its folder.
"""

import argparse
import json
import logging
import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from case import Case
from compare import decided_by_rounding, difference
from draw import Draw
from launch import build
from report import Outcome, Verdict, summarize
from server import FaultError, RefusedError, Server
from tasks import TASKS

MAX_DRAWS = 5


def valid_case(draw: Draw, task: str, family: str, folder: Path) -> tuple[Case, Any, list[str]]:
    """Draws until the library answers, since only it knows which options go together."""
    failures: list[str] = []
    while True:
        draw.noted.clear()
        torch.manual_seed(draw.getrandbits(32))
        try:
            case = TASKS[task].make(draw, family, folder)
            draw.note("request", case.parameters)
            return case, case.answer(), failures
        except Exception as error:
            failures.append(" ".join(f"{type(error).__name__}: {error}".split()))
            if len(failures) == MAX_DRAWS:
                raise
            shutil.rmtree(folder, ignore_errors=True)


def names_an_option(message: str, draw: Draw, folder: Path) -> bool:
    saved = json.dumps(draw.noted) + (folder / "config.json").read_text()
    options = set(re.findall(r'"(\w{4,})":', saved)) - draw.noted.keys()
    return not options.isdisjoint(re.findall(r"\w+", message))


def judge(server: Server, folder: Path, draw: Draw, case: Case, want: Any) -> tuple[Verdict, str]:
    try:
        got = case.read(server.ask(folder.name, case))
    except RefusedError as refusal:
        message = str(refusal).replace(str(folder), "FOLDER")
        if names_an_option(message, draw, folder):
            return "refused", message
        return "wrong", f"the refusal names none of the options: {message}"
    except FaultError as fault:
        return "wrong", str(fault)
    found = difference(want, got)
    if found is None:
        return "agreed", ""
    return "agreed" if decided_by_rounding(case, got) else "wrong", found


def run_case(server: Server, seed: int, keep: Path | None) -> Outcome:
    draw = Draw(seed)
    task = draw.weighted({name: task.share for name, task in TASKS.items()})
    family = draw.choice(TASKS[task].families)
    folder = server.repository / f"case-{seed}"
    case, want, invalid_draws = valid_case(draw, task, family, folder)
    verdict, detail = judge(server, folder, draw, case, want)
    description = {"inputs": case.inputs} | draw.noted
    if verdict == "wrong":
        print(f"seed {seed}, {task}, {family}: {detail}")
        print(*(f"    {part}: {options}" for part, options in description.items()), sep="\n", flush=True)
    if keep:
        (folder / "case.json").write_text(json.dumps(description | {"want": want}, indent=2, default=str))
        shutil.copytree(folder, keep / folder.name, dirs_exist_ok=True)
    shutil.rmtree(folder)
    return Outcome(seed, task, family, verdict, detail, invalid_draws)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300, help="how many cases to run (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed; the others count up from it")
    parser.add_argument("--binary", type=Path, help="the server to test, in place of one built from this tree")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy each case's folder here, with a case.json")
    arguments = parser.parse_args()

    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory(prefix="ortserve-differential-") as scratch:
        binary = arguments.binary or build(Path(scratch) / "ortserve")
        server = Server(binary.resolve(), Path(scratch))
        try:
            seeds = range(arguments.seed, arguments.seed + arguments.cases)
            outcomes = [run_case(server, seed, arguments.keep) for seed in seeds]
        finally:
            server.stop()
    sys.exit(0 if summarize(outcomes) else 1)


if __name__ == "__main__":
    main()
