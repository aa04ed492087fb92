"""Counts the outcomes, and says whether the run passed."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

MAX_REFUSED_SHARE = 0.05

Verdict = Literal["agreed", "refused", "wrong"]
VERDICTS: list[Verdict] = ["agreed", "refused", "wrong"]


@dataclass
class Outcome:
    seed: int
    task: str
    family: str
    verdict: Verdict
    detail: str
    # What the library said of each draw for this seed that it could not run itself.
    invalid_draws: list[str]


def print_counts(title: str, groups: list[tuple[str, Verdict]]) -> None:
    counts = Counter(groups)
    print(f"\n{title:22}", *(f"{verdict:>8}" for verdict in VERDICTS))
    for name in sorted({name for name, _ in groups}):
        print(f"{name:22}", *(f"{counts[name, verdict]:8}" for verdict in VERDICTS))


def print_causes(title: str, messages: list[tuple[int, str]]) -> None:
    seeds = defaultdict(list)
    for seed, message in messages:
        seeds[re.sub(r"\b\d+\b", "N", message)[:200]].append(seed)
    if seeds:
        print(f"\n{title}")
    for cause, found in sorted(seeds.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(found):5}  {cause} (seed {found[0]})")


def summarize(outcomes: list[Outcome]) -> bool:
    print_counts("task", [(outcome.task, outcome.verdict) for outcome in outcomes])
    print_counts("family", [(outcome.family, outcome.verdict) for outcome in outcomes])
    print_causes(
        "Drawn again, since the library itself failed:",
        [(outcome.seed, message) for outcome in outcomes for message in outcome.invalid_draws],
    )
    print_causes("Refused:", [(outcome.seed, outcome.detail) for outcome in outcomes if outcome.verdict == "refused"])
    counts = Counter(outcome.verdict for outcome in outcomes)
    share = counts["refused"] / len(outcomes)
    ties = sum(outcome.verdict == "agreed" and bool(outcome.detail) for outcome in outcomes)
    print(
        f"\n{len(outcomes)} cases: {counts['agreed']} agreed ({ties} at a near-tie), "
        f"{counts['refused']} refused ({share:.1%}), {counts['wrong']} wrong"
    )
    if share >= MAX_REFUSED_SHARE:
        print(f"The refused share must be under {MAX_REFUSED_SHARE:.0%}.")
    return counts["wrong"] == 0 and share < MAX_REFUSED_SHARE
