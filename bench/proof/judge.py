"""Decides whether the server's numbers are right.

Random weights leave many tokens all but tied, so equal texts cannot be asked for. Instead, transformers scores
whatever the server chose. No tolerance is set by hand: the server may be three times as far from transformers'
fp32 as transformers itself is in the same dtype, on the same inputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from .job import Result, verdict
from .reference import BITS, Reference

MARGIN = 3
# fp32 has 13 bits more than fp16, and must show 4 of them. TF32 has none more.
FP32_GAIN = 16


@dataclass(frozen=True)
class Expected:
    # One for each of the answer's values.
    values: torch.Tensor
    # More values of the same kind, which only help to measure rounding.
    others: torch.Tensor = field(default_factory=lambda: torch.zeros(0))
    # How far the worst choice of a token fell below those that it could have been.
    shortfall: float = 0.0


class Answer(Protocol):
    """What the server said."""

    @property
    def values(self) -> Sequence[float]: ...

    def expected(self, network: Any) -> Expected: ...


@dataclass(frozen=True)
class Error:
    typical: float
    worst: float

    @staticmethod
    def of(differences: Sequence[torch.Tensor]) -> "Error":
        """NaN stays NaN, and is within no bound."""
        joined = torch.cat([torch.zeros(0), *differences]).double()
        return Error(joined.square().mean().sqrt().item(), joined.abs().max().item()) if len(joined) else Error(0, 0)

    def times(self, factor: float) -> "Error":
        return Error(self.typical * factor, self.worst * factor)


def within(check: str, differences: Sequence[torch.Tensor], shortfall: float, bound: Error) -> Result:
    error = Error.of(differences)
    # A choice is wrong only if it is so whichever way the two scores erred.
    passed = error.typical <= bound.typical and error.worst <= bound.worst and shortfall <= 2 * bound.worst
    parts = []
    if count := sum(map(len, differences)):
        parts.append(f"{count} values err by {error.typical:.2g} of {bound.typical:.2g} allowed")
        parts.append(f"at worst by {error.worst:.2g} of {bound.worst:.2g}")
    if shortfall:
        parts.append(f"a token falls {shortfall:.2g} short, of {2 * bound.worst:.2g} allowed")
    return verdict(check, passed, ", and ".join(parts) or "every token is one that the other would pick")


class Judge:
    """It takes all of a job's answers at once, since more values measure rounding better."""

    def __init__(self, reference: Reference, answers: dict[str, Sequence[Answer]]) -> None:
        self.reference, self.answers = reference, answers
        self.truth = self.ask(reference.exact)

    def ask(self, network: Any) -> dict[str, list[Expected]]:
        return {check: [answer.expected(network) for answer in group] for check, group in self.answers.items()}

    def bound(self, dtype: str) -> Error:
        if dtype == "fp32":
            return self.bound("fp16").times(1 / FP32_GAIN)
        differences = []
        for network in self.reference.rounded(dtype):
            for check, group in self.ask(network).items():
                for theirs, truth in zip(group, self.truth[check], strict=True):
                    differences += [theirs.values - truth.values, theirs.others - truth.others]
        return Error.of(differences).times(MARGIN)

    def compare(self, truth: dict[str, list[Expected]], bound: Error) -> Iterator[Result]:
        for check, group in self.answers.items():
            pairs = zip(group, truth[check], strict=True)
            differences = [torch.tensor(answer.values) - expected.values for answer, expected in pairs]
            yield within(check, differences, max(expected.shortfall for expected in truth[check]), bound)

    def results(self, bound: Error) -> Iterator[Result]:
        for result in self.compare(self.truth, bound):
            if result.status == "FAIL":
                for answer, expected in zip(self.answers[result.check], self.truth[result.check], strict=True):
                    print(f"{result.check}: {str(answer)[:3000]}\n  got {rounded(answer.values)}")
                    print(f"  not {rounded(expected.values.tolist())}, {expected.shortfall:.3g} short")
            yield result

    def planted_fault(self, dtype: str, bound: Error) -> Result:
        """Shows that the comparison has teeth. It does not matter which side has the fault, so transformers gets it."""
        with self.reference.faulty() as network:
            results = list(self.compare(self.ask(network), bound))
        caught = [result for result in results if result.status == "FAIL"]
        if caught:
            return Result("a planted fault shows", "pass", caught[0].detail)
        # Rounding to integers can do as much harm as the fault.
        return Result("a planted fault shows", "note" if dtype in BITS else "FAIL", f"It does not: {results[0].detail}")


def rounded(values: Sequence[float]) -> list[float]:
    return [round(value, 5) for value in values[:300]]
