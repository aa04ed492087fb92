"""Stage 1: one model in one dtype, through the server, against transformers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from . import images, speech, tasks
from .generation import BARE, RIVALS, SAMPLED, generate
from .job import Failure, Job, Result, Setup
from .judge import Answer, Judge
from .models import Model
from .reference import Reference
from .server import PLAIN, PROTOCOLS, SHARING, Server, graph_cache, serving
from .words import draw

NEW_TOKENS = 16


def check(setup: Setup, job: Job) -> Iterator[Result]:
    assert job.model
    reference = Reference(setup, job.model)
    with graph_cache(setup, job) as cache:
        results = attempt(setup, job, reference, cache)
        yield from results
        if setup.on_gpu and any(r.status == "FAIL" and r.check not in ("fast paths", "stops") for r in results):
            # This tells a fault in a fast path from one in the graph or the provider.
            failures = [
                f"{r.check}: {r.detail}" for r in attempt(setup, job, reference, cache, PLAIN) if r.status == "FAIL"
            ]
            yield Result("with no fast paths", "note", f"It fails too. {failures[0]}" if failures else "It passes.")


def attempt(setup: Setup, job: Job, reference: Reference, cache: Path, *flags: str) -> list[Result]:
    answers: dict[str, Sequence[Answer]] = {}
    results = []
    try:
        with serving(setup, job, cache, *SHARING, *flags) as server:
            for protocol in PROTOCOLS:
                answers[f"over {protocol}"] = ask(server, protocol, reference.model)
            if setup.on_gpu and PLAIN not in flags:
                results.append(server.check_fast_paths())
        results += server.ending
    except Failure as failure:
        results.append(Result("serves", "FAIL", str(failure)))
    if answers:
        judge = Judge(reference, answers)
        bound = judge.bound(job.dtype)
        results += [*judge.results(bound), judge.planted_fault(job.dtype, bound)]
    return results


def ask(server: Server, protocol: str, model: Model) -> Sequence[Answer]:
    if model.edge:
        return images.perceive(server, protocol, model)
    if model.hears:
        return speech.transcribe(server, protocol, model)
    if not model.generates:
        return [tasks.encode(server, protocol, model, tasks.texts_for(model, protocol))]
    # The longest passes the end of a block and of a window as it decodes.
    short, middle, long = (draw(model, length, protocol) for length in (3, 57, 246))
    return [
        *generate(server, protocol, [short, long], NEW_TOKENS, **RIVALS),
        *generate(server, protocol, [middle], NEW_TOKENS, decoder_input_details=True),
        *generate(server, protocol, [long], NEW_TOKENS, **BARE),
        *generate(server, protocol, [short], NEW_TOKENS, **SAMPLED),
    ]
