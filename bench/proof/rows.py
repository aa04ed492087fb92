"""Stage 2: whatever else the server does, each row stays within rounding of its lone result."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import torch

from . import tasks
from .generation import BARE, BEAMS, RIVALS, SAMPLED, SCORED, Row, generate
from .job import Job, Result, Setup, verdict
from .judge import Answer, Error, Judge, within
from .models import Model
from .reference import BITS, Reference
from .server import PLAIN, PROTOCOLS, REPLAYS, SHARING, Server, graph_cache, serving
from .words import Tokens, draw, framed

NEW_TOKENS = 24
# Blocks have 32 to 256 tokens, so some of these rows take a new one as they decode, and their tables widen.
LENGTHS = (1, 17, 52, 119, 190, 243, 300, 489)
# More than a step reads on each device.
LONG = {"cuda": 2300, "cpu": 400}


@dataclass
class Trial:
    """Runs each scenario on a server, and keeps the rows and each prompt's lone result."""

    server: Server
    model: Model
    device: str
    rows: dict[str, list[Row]] = field(default_factory=dict)
    lone: dict[Tokens, list[Row]] = field(default_factory=dict)

    def prompts(self) -> list[Tokens]:
        return [draw(self.model, length, "rows") for length in LENGTHS]

    def alone(self, prompts: Sequence[Tokens], **parameters: object) -> None:
        for prompt in prompts:
            rows = generate(self.server, "REST", [prompt], NEW_TOKENS, **(parameters or RIVALS))
            self.lone.setdefault(framed(prompt), []).extend(rows)

    def begin(self) -> None:
        self.alone(self.prompts())
        self.alone(self.prompts()[::3], **SAMPLED, **RIVALS)

    def run(self, scenario: Callable[[], list[Row]], metric: str | None = None) -> Iterator[Result]:
        """The metric must rise, or else the scenario did not happen."""
        name, before = scenario.__name__.replace("_", " "), self.server.count(metric) if metric else 0
        self.rows[name] = scenario()
        if metric:
            rise = self.server.count(metric) - before
            yield verdict(f"{name} happened", rise > 0, f"{metric} rose by {rise:.0f}")

    def graph_replay(self) -> list[Row]:
        """One prompt after another replays the same graphs, which must keep nothing of the last."""
        return [row for prompt in self.prompts() for row in generate(self.server, "REST", [prompt], NEW_TOKENS, **BARE)]

    def batching(self) -> list[Row]:
        """Rows of every kind share steps, and leave at different times."""
        calls = [(24, BARE), (19, SCORED), (13, RIVALS), (9, SAMPLED | SCORED), (5, BARE)]
        with ThreadPoolExecutor(len(calls)) as threads:
            replies = [
                threads.submit(generate, self.server, PROTOCOLS[index % 2], self.prompts(), count, **parameters)
                for index, (count, parameters) in enumerate(calls)
            ]
        return [row for reply in replies for row in reply.result()]

    def chunking(self) -> list[Row]:
        """In company, a long prompt is cut in other places, and short ones decode beside its chunks."""
        longest = min(LONG[self.device], self.model.context - 2 * NEW_TOKENS)
        long = [draw(self.model, longest * share // 10, "long") for share in (10, 8, 7)]
        self.alone(long)
        return generate(self.server, "REST", self.prompts()[:3] + long, NEW_TOKENS, **RIVALS)

    def kept_prefixes(self) -> list[Row]:
        start = draw(self.model, 560, "start")
        first, *later = (start + draw(self.model, length, "end") for length in (40, 1, 90))
        self.alone(later)
        generate(self.server, "REST", [first], NEW_TOKENS, cache_salt="kept")
        return [
            row for p in later for row in generate(self.server, "REST", [p], NEW_TOKENS, cache_salt="kept", **RIVALS)
        ]

    def beams(self) -> list[Row]:
        """Beams share blocks, and copy one when they write to it."""
        prompts = [draw(self.model, length, "beams") for length in (20, 245)]
        self.alone(prompts, **BEAMS)
        return generate(self.server, "REST", prompts, NEW_TOKENS, **BEAMS)

    def speculation(self) -> list[Row]:
        """A text of two words repeats itself, and so invites guesses."""
        pair = draw(self.model, 2, "pair")
        prompt = tuple(pair[token % 2] for token in draw(self.model, 240, "repeats"))
        return generate(self.server, "REST", [prompt], NEW_TOKENS, allowed_token_ids=json.dumps(pair), **SCORED)

    def against_lone(self, check: str, rows: Sequence[Row], bound: Error) -> Result:
        pairs = [row.difference_from(max(self.lone[row.prompt], key=row.shared_with)) for row in rows]
        return within(check, [differences for differences, _ in pairs], max(short for _, short in pairs), bound)


def check(setup: Setup, job: Job) -> Iterator[Result]:
    assert job.model
    with graph_cache(setup, job) as cache:
        yield from (check_generator if job.model.generates else check_encoder)(setup, job, job.model, cache)


def check_generator(setup: Setup, job: Job, model: Model, cache: Path) -> Iterator[Result]:
    with serving(setup, job, cache, *SHARING) as server:
        fast = Trial(server, model, setup.device)
        fast.begin()
        replays = REPLAYS if setup.on_gpu else None
        yield from fast.run(fast.graph_replay, replays)
        yield from fast.run(fast.batching, replays)
        yield from fast.run(fast.beams)
        if model.is_decoder:
            yield from fast.run(fast.chunking)
            yield from fast.run(fast.kept_prefixes, "vllm:prefix_cache_hits")
        if model.is_decoder and not model.is_recurrent:
            yield from fast.run(fast.speculation, "vllm:spec_decode_num_draft_tokens_total")
        rows_a_step = server.count("ortserve_batch_size_sum") / server.count("ortserve_batch_size_count")
        yield verdict("steps were shared", rows_a_step > 1, f"{rows_a_step:.1f} rows in the mean step")
        if setup.on_gpu:
            yield server.check_fast_paths()
    yield from server.ending
    with serving(setup, job, cache, *SHARING, PLAIN, "--speculate=off", "--prefix-cache-tokens=0") as server:
        plain = Trial(server, model, setup.device)
        plain.begin()
        yield is_plain(server)

    lone = [row for rows in fast.lone.values() for row in rows]
    # Rows are compared with transformers too, which still judges them after they part from their lone results.
    answers: dict[str, Sequence[Answer]] = {f"{name}, against transformers": rows for name, rows in fast.rows.items()}
    judge = Judge(Reference(setup, model), answers | {"alone, against transformers": lone})
    bound = judge.bound(job.dtype)
    yield from judge.results(bound)
    yield plain.against_lone("alone, against no fast paths", [row for row in lone if row.prompt in plain.lone], bound)
    # One server's integers are the same for every row, so only its sums may differ. Some kernels keep those in fp16.
    rounding = judge.bound("bf16") if job.dtype in BITS else bound
    for name, rows in fast.rows.items():
        if rows[0].prompt in fast.lone:
            yield fast.against_lone(f"{name}, against alone", rows, rounding)


def check_encoder(setup: Setup, job: Job, model: Model, cache: Path) -> Iterator[Result]:
    texts = tasks.texts_for(model, "rows")

    def alone(server: Server) -> torch.Tensor:
        return torch.tensor([value for text in texts for value in tasks.encode(server, "REST", model, [text]).values])

    with serving(setup, job, cache, *SHARING) as server:
        lone, together = alone(server), tasks.encode(server, "REST", model, texts)
        if setup.on_gpu:
            yield server.check_fast_paths()
    with serving(setup, job, cache, *SHARING, PLAIN) as server:
        plain = alone(server)
        yield is_plain(server)
    bound = Judge(Reference(setup, model), {"batching": [together]}).bound(job.dtype)
    yield within("batching, against alone", [torch.tensor(together.values) - lone], 0, bound)
    yield within("alone, against no fast paths", [lone - plain], 0, bound)


def is_plain(server: Server) -> Result:
    used = [path for path, enabled in server.fast_paths().items() if enabled]
    replays = server.count(REPLAYS)
    return verdict(
        "the other server is plain",
        not used and not replays,
        f"It used {used or 'no fast path'}, and replayed {replays:.0f} graphs.",
    )
