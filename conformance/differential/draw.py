"""The source of a case's random choices, and the record of them."""

import random
from collections.abc import Mapping
from typing import Any

Options = dict[str, Any]
BOTH = [True, False]


class Draw(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.noted: dict[str, Options] = {}

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, **options: tuple[float, list[Any]]) -> Options:
        """Sets each option with its probability, to one of its values."""
        return {name: self.choice(values) for name, (p, values) in options.items() if self.chance(p)}

    def weighted(self, weights: Mapping[str, float]) -> str:
        return self.choices(list(weights), list(weights.values()))[0]

    def note(self, part: str, options: Options) -> Options:
        """Records options, to describe the case and to check that a refusal names one of them."""
        self.noted.setdefault(part, {}).update(options)
        return options
