"""Decides whether a reply is the library's answer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from case import Case

TOLERANCE = 1e-4
# A few units in the last place of fp32: what another order of summing does.
ROUNDING = 1e-6
NUDGES = 12


@dataclass
class OneOf:
    answers: list[Any]


def difference(want: Any, got: Any, path: str = "") -> str | None:
    """Describes the first place where the two differ."""
    if isinstance(want, np.ndarray | np.generic | torch.Tensor):
        want = want.tolist()
    if isinstance(want, dict) and isinstance(got, dict) and want.keys() == got.keys():
        return next(filter(None, (difference(want[key], got[key], f"{path}.{key}") for key in want)), None)
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        return next(filter(None, (difference(want[i], got[i], f"{path}[{i}]") for i in range(len(want)))), None)
    if isinstance(want, OneOf):
        same = got in want.answers
    elif isinstance(want, float) and isinstance(got, int | float):
        same = math.isclose(want, got, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    else:
        same = want == got
    return None if same else f"{path}: want {want!r:.300}, got {got!r:.300}"


def decided_by_rounding(case: Case, got: Any) -> bool:
    """Whether the library gives that very reply once its weights move by a rounding error.

    That is so only where two tokens, beams or labels all but tie. It spoils the case's model.
    """
    noise = torch.Generator().manual_seed(0)
    weights = [(weight, weight.clone()) for weight in case.model.parameters()]
    for _ in range(NUDGES):
        for weight, exact in weights:
            weight.copy_(exact * (1 + ROUNDING * torch.randn(exact.shape, generator=noise)))
        if difference(case.answer(), got) is None:
            return True
    return False
