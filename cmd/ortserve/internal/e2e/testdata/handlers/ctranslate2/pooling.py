from typing import Any

import numpy as np


def unit_mean(states: Any, lengths: list[int]) -> Any:
    means = np.stack([row[:length].mean(axis=0) for row, length in zip(np.array(states), lengths, strict=True)])
    return means / np.linalg.norm(means, axis=1, keepdims=True)
